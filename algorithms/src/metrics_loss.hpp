#pragma once

#include <cstdint>
#include <span>

#include <mixtide/algorithms/metrics.hpp>
#include <mixtide/engine/exact_sums.hpp>

namespace mixtide::algorithms {

/// Sums log(1 + e^-s) over targets and log(1 + e^s) over non-targets, leaving out NaN. Nothing overflows.
class LogLoss {
 public:
  /// Thread-safe.
  void add(const ScoreBatch& batch);
  /// Collective.
  void allreduce(engine::Communicator& ranks) { sums_.allreduce(ranks); }
  double cllr(TrialCounts trials) const;

 private:
  enum Sum { of_targets, of_non_targets, infinite_terms, count };
  void add(Sum sum, std::span<const double> scores, double sign);

  engine::ExactSums sums_{count};
};

}  // namespace mixtide::algorithms
