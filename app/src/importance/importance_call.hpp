#pragma once

#include <memory>
#include <optional>

#include "../graph_call.hpp"
#include "features.hpp"
#include "judges.hpp"
#include "scattered_rows.hpp"

namespace mixtide::app {

/// One call of permutation_importance(), without its files. A **sweep** reads the data once, beside the
/// donors of as many repeats as memory allows, and measures all features on them.
class ImportanceCall {
 public:
  /// The arguments outlive it.
  ImportanceCall(GraphCall& call, Judge& judge, Input input, const ImportanceOptions& options,
                 const RunOptions& run);

  /// The stages, in order. Collective.
  void scan(engine::Context& context);
  void plan(engine::Context& context);
  void permute(engine::Context& context);

  const Data& data() const { return *data_; }
  bool grouped() const { return features_.grouped; }
  Importance& result() { return result_; }

 private:
  void subsample_whole_series(engine::Context& context);
  void deal_items();
  engine::Needs needs(std::size_t deals, std::size_t groups) const;
  void fit_sweeps(engine::Context& context);
  void sweep(engine::Context& context, engine::Range repeats, engine::Range groups, const std::string& label);
  void record(const algorithms::SwapTally::Result& measured, engine::Range repeats, engine::Range groups);

  GraphCall& call_;
  Judge& judge_;
  Judge::Traits traits_;
  Input input_;
  const ImportanceOptions& options_;
  const RunOptions& run_;

  std::unique_ptr<Data> data_;
  PermutedFeatures features_;
  std::optional<engine::Dealing> dealing_;
  algorithms::SwapTally::Form form_;
  int ranks_ = 1;
  std::size_t deals_at_once_ = 1;
  std::size_t groups_at_once_ = 1;
  engine::Budget::Plan plan_;
  std::optional<ScatteredRows> rows_;
  Importance result_;
};

}  // namespace mixtide::app
