#pragma once

#include "src/mixture_update.hpp"
#include "src/online_method.hpp"

namespace mixtide::algorithms {

/// The fewest rows that online EM lets a component rest on.
std::size_t least_rows_of_component(Covariance form, std::size_t columns);

/// The M-step from a blend of Totals. A component that waits keeps its weight, mean and own covariance.
/// `floored` is as for maximise().
GmmModel maximise_blend(const GmmModel& model, const Blend& blend, const Update& update,
                        const VarianceRule& rule, std::size_t* floored = nullptr);

/// Stepwise EM. The options and the batches outlive it.
class OnlineEm : public OnlineMethod {
 public:
  using Options = GmmOptions;

  OnlineEm(const GmmOptions& options, const ColumnSummary& columns, Batches& batches, engine::Random random)
      : OnlineMethod("online EM", options.iterations, batches, random),
        options_(options),
        rule_(options, columns) {}

  void begin(Model start);
  /// Collective.
  double score_holdout(const Workspace& work) const;
  static bool better(double score, double other) { return score > other; }

  /// Collective, once over(): a whole pass for the score of the final model, which it gives away.
  Fit finish(const Workspace& work);
  void transfer(engine::Archive& archive);

 private:
  std::vector<double> learn(const Workspace& work, const Batch& batch) override;
  Verdict end_pass(const Workspace& work, double score_sum, std::span<const double> counts,
                   engine::Random random) override;
  std::size_t reseed(std::span<const double> counts, engine::Random random);

  const GmmOptions& options_;
  VarianceRule rule_;
  GmmModel model_;
  std::size_t starved_ = 0;  ///< Components that the latest pass left starved.
  std::size_t floored_ = 0;  ///< Covariances raised to the floor, at the ends of passes.
};

}  // namespace mixtide::algorithms
