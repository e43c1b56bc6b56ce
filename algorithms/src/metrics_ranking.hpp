#pragma once

#include <array>

#include <mixtide/algorithms/metrics.hpp>

namespace mixtide::algorithms {

/// The measures that depend on the order of the scores, gathered from pieces of that order. All comparisons
/// are of integers, so pieces may come in any sequence, and tallies merge.
class RankingTally {
 public:
  RankingTally() = default;
  /// Considers the thresholds that accept all and none of the `cells`.
  RankingTally(std::span<const ScoreCell> cells, const ErrorWeights& weights);

  /// Goes up through neighbouring cells, and considers the thresholds between them.
  class Walk {
   public:
    Walk(RankingTally& tally, TrialCounts below) : tally_(tally), start_(below), below_(below) {}
    void pass(const ScoreCell& cell);
    /// Of all trials, those below the next cell.
    TrialCounts below() const { return below_; }

   private:
    RankingTally& tally_;
    TrialCounts start_;
    TrialCounts below_;
    ScoreKey last_ = 0;
  };

  /// Whether FAR exceeds FRR below the cell, and FRR exceeds FAR above it.
  bool rates_cross(const ScoreCell& cell, TrialCounts below) const;
  /// Whether some measure depends on what is within the cell, so that it needs a Walk of its own.
  bool must_open(const ScoreCell& cell, TrialCounts below) const;

  void merge(const RankingTally& other);
  void conclude(Metrics& metrics) const;

 private:
  /// A threshold between two neighbouring scores.
  struct Cut {
    TrialCounts below;
    ScoreKey under = 0;
    ScoreKey over = 0;
  };
  struct Choice {
    __uint128_t cost = ~__uint128_t{0};
    Cut cut;
  };
  enum Criterion { equal_error, least_cost, least_total_error };

  /// FAR and FRR, times the number of pairs.
  __uint128_t false_alarms(TrialCounts below) const {
    return __uint128_t{all_.non_targets - below.non_targets} * all_.targets;
  }
  __uint128_t misses(TrialCounts below) const { return __uint128_t{below.targets} * all_.non_targets; }

  void consider(const Cut& cut);
  void offer(Choice& best, __uint128_t cost, const Cut& cut) const;
  Decision decision(const Cut& cut) const;

  TrialCounts all_;
  std::uint64_t false_alarm_weight_ = 0;
  std::uint64_t miss_weight_ = 0;
  __uint128_t half_wins_ = 0;  ///< Two for each target above a non-target, and one for each tie.
  std::array<Choice, 3> best_;
};

}  // namespace mixtide::algorithms
