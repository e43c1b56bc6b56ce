#include "metrics_ranking.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace mixtide::algorithms {
namespace {

std::uint64_t integer_weight(double weight) {
  return static_cast<std::uint64_t>(std::max(1.0, std::round(weight * 0x1p53)));
}

}  // namespace

RankingTally::RankingTally(std::span<const ScoreCell> cells, const ErrorWeights& weights)
    : all_(count_trials(cells)),
      false_alarm_weight_(integer_weight(weights.false_alarm)),
      miss_weight_(integer_weight(weights.miss)) {
  if (__uint128_t{all_.targets} * all_.non_targets >> 74 != 0) {
    throw Error("targets times non-targets is beyond the limit of 2^74");
  }
  consider({{}, cells.front().lowest, cells.front().lowest});
  consider({all_, cells.back().highest, cells.back().highest});
}

void RankingTally::Walk::pass(const ScoreCell& cell) {
  if (below_ != start_) tally_.consider({below_, last_, cell.lowest});
  const std::uint64_t tied = cell.lowest == cell.highest ? cell.trials.non_targets : 0;
  tally_.half_wins_ +=
      __uint128_t{cell.trials.targets} * (2 * (below_.non_targets - start_.non_targets) + tied);
  below_ = below_ + cell.trials;
  last_ = cell.highest;
}

bool RankingTally::rates_cross(const ScoreCell& cell, TrialCounts below) const {
  const TrialCounts after = below + cell.trials;
  return false_alarms(below) > misses(below) && false_alarms(after) < misses(after);
}

// Within a cell of one kind, a weighted error only rises or only falls, so its least is at an end.
bool RankingTally::must_open(const ScoreCell& cell, TrialCounts below) const {
  return cell.mixed() || (rates_cross(cell, below) && cell.lowest != cell.highest);
}

void RankingTally::consider(const Cut& cut) {
  const __uint128_t accepted = false_alarms(cut.below);
  const __uint128_t rejected = misses(cut.below);
  offer(best_[equal_error], std::max(accepted, rejected) - std::min(accepted, rejected), cut);
  offer(best_[least_cost], accepted * false_alarm_weight_ + rejected * miss_weight_, cut);
  offer(best_[least_total_error], accepted + rejected, cut);
}

// Of equal cuts, Bob takes the highest that leaves trials of both kinds above it, or else the lowest.
void RankingTally::offer(Choice& best, __uint128_t cost, const Cut& cut) const {
  const auto preference = [&](TrialCounts below) {
    const auto place = static_cast<std::int64_t>(below.total());
    return below.targets < all_.targets && below.non_targets < all_.non_targets ? place : -place;
  };
  if (cost < best.cost || (cost == best.cost && preference(cut.below) > preference(best.cut.below))) {
    best = {cost, cut};
  }
}

void RankingTally::merge(const RankingTally& other) {
  half_wins_ += other.half_wins_;
  for (std::size_t i = 0; i < best_.size(); ++i) offer(best_[i], other.best_[i].cost, other.best_[i].cut);
}

Decision RankingTally::decision(const Cut& cut) const {
  const double under = score_of(cut.under);
  const double over = score_of(cut.over);
  // Neighbouring doubles have no middle, and nor has anything with minus infinity.
  const double middle = std::midpoint(under, over);
  double threshold = middle > under ? middle : over;
  // After infinity comes NaN, which no score reaches either.
  if (cut.below == all_) threshold = score_of(cut.under + 1);
  return {threshold, all_.non_targets - cut.below.non_targets, cut.below.targets};
}

void RankingTally::conclude(Metrics& metrics) const {
  metrics.equal_error = decision(best_[equal_error].cut);
  metrics.least_cost = decision(best_[least_cost].cut);
  metrics.least_total_error = decision(best_[least_total_error].cut);
  metrics.auc =
      static_cast<double>(half_wins_) / static_cast<double>(__uint128_t{2} * all_.targets * all_.non_targets);
}

}  // namespace mixtide::algorithms
