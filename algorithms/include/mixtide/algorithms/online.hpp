#pragma once

#include <memory>

#include <mixtide/algorithms/trainer.hpp>
#include <mixtide/engine/batch_feed.hpp>

namespace mixtide::algorithms {

/// Training with `batch_rows`. The ordinary recipe makes a start from a bounded sample, and the last phase
/// goes on from that with one batch a step. If one batch holds all rows, it is just the ordinary recipe.
class OnlineRecipe : public Recipe {
 public:
  /// Whether so many rows make several batches.
  virtual bool has_batches(std::uint64_t rows) const = 0;
  /// In addition to needs(), if they do.
  virtual engine::Needs batch_needs(const engine::Catalog& catalog, std::size_t block_rows) const = 0;

  /// Collective, before all below and start(). The dataset and the kernels last as long as training does.
  /// Throws UsageError for rows that are local to their ranks.
  virtual void bind(const Workspace& work, const engine::FeedOptions& options) = 0;
  /// Collective. As summarise_columns(), from the sample.
  virtual ColumnSummary summarise(const Workspace& work) = 0;
};

/// As make_recipe(), for `batch_rows` above 0.
std::unique_ptr<OnlineRecipe> make_online_recipe(KMeansOptions options);
std::unique_ptr<OnlineRecipe> make_online_recipe(GmmOptions options);

}  // namespace mixtide::algorithms
