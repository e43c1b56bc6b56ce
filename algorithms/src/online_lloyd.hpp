#pragma once

#include "src/online_method.hpp"

namespace mixtide::algorithms {

/// The fewest rows that online k-means lets a centre rest on.
inline constexpr std::size_t least_rows_of_cluster = 32;

/// Moves each centre that does not wait to its mean in a blend of first moments, which follow it there.
void move_centres(Matrix& centres, Blend& blend, Metric metric);

/// Mini-batch k-means with the steps of stepwise EM. The options and the batches outlive it.
class OnlineLloyd : public OnlineMethod {
 public:
  using Options = KMeansOptions;

  OnlineLloyd(const KMeansOptions& options, const ColumnSummary& /*columns*/, Batches& batches,
              engine::Random random)
      : OnlineMethod("online k-means", options.iterations, batches, random), options_(options) {}

  void begin(Model start);
  /// Collective.
  double score_holdout(const Workspace& work) const;
  static bool better(double score, double other) { return score < other; }

  /// Collective, once over(): a whole pass for the inertia and counts of the final centres, which it gives
  /// away.
  Fit finish(const Workspace& work);
  void transfer(engine::Archive& archive);

 private:
  std::vector<double> learn(const Workspace& work, const Batch& batch) override;
  Verdict end_pass(const Workspace& work, double score_sum, std::span<const double> counts,
                   engine::Random random) override;

  const KMeansOptions& options_;
  Matrix centres_;
};

}  // namespace mixtide::algorithms
