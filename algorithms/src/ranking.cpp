#include <mixtide/algorithms/ranking.hpp>

#include <algorithm>
#include <array>
#include <cmath>

#include "metrics_ranking.hpp"

namespace mixtide::algorithms {
namespace {

constexpr double auc_tolerance = 1e-4;
constexpr double eer_tolerance = 2e-4;

/// The error rates of a threshold.
struct CutRates {
  CutRates(TrialCounts all, TrialCounts below)
      : far(static_cast<double>(all.non_targets - below.non_targets) / static_cast<double>(all.non_targets)),
        frr(static_cast<double>(below.targets) / static_cast<double>(all.targets)) {}
  double gap() const { return far - frr; }
  double mean() const { return (far + frr) / 2; }

  double far;
  double frr;
};

/// So that it holds after rounding too.
double safe_bound(double error) { return error > 0 ? error + 0x1p-50 : 0; }

RankingEstimate estimate_from_cells(std::span<const ScoreCell> cells, TrialCounts all) {
  const AucEstimate auc = estimate_auc(cells);
  RankingEstimate estimate{all, auc.value, safe_bound(auc.error)};
  RankingTally tally(cells, {});
  RankingTally::Walk walk(tally, {});
  for (const ScoreCell& cell : cells) {
    if (cell.lowest != cell.highest && tally.rates_cross(cell, walk.below())) {
      const CutRates before(all, walk.below());
      const CutRates after(all, walk.below() + cell.trials);
      const double drop = before.gap() - after.gap();
      estimate.eer = before.frr + (drop > 0 ? (after.frr - before.frr) * before.gap() / drop : 0);
      estimate.eer_error = safe_bound(
          std::max(estimate.eer - (after.far + before.frr) / 2, (before.far + after.frr) / 2 - estimate.eer));
      return estimate;
    }
    walk.pass(cell);
  }
  Metrics metrics;
  tally.conclude(metrics);
  estimate.eer =
      CutRates(all, {metrics.equal_error.misses, all.non_targets - metrics.equal_error.false_alarms}).mean();
  return estimate;
}

/// Goes up through the different scores of two sketches.
class SketchWalk {
 public:
  SketchWalk(const RankSketch& targets, const RankSketch& non_targets) {
    for (std::size_t kind = 0; kind < 2; ++kind) {
      const auto& levels = (kind == 0 ? targets : non_targets).levels();
      firsts_[kind] = levels[0];
      std::ranges::sort(firsts_[kind]);
      for (std::size_t level = 0; level < levels.size(); ++level) {
        const std::uint64_t weight = std::uint64_t{1} << level;
        runs_.push_back({level == 0 ? firsts_[kind] : levels[level],
                         kind == 0 ? TrialCounts{weight, 0} : TrialCounts{0, weight}});
      }
    }
  }

  /// Calls `visit` with the trials below each score and those at it.
  template <class Visit>
  void for_each(const Visit& visit) const {
    std::vector<Run> runs = runs_;
    for (TrialCounts below;;) {
      std::erase_if(runs, [](const Run& run) { return run.keys.empty(); });
      if (runs.empty()) return;
      ScoreKey least = INT64_MAX;
      for (const Run& run : runs) least = std::min(least, run.keys[0]);
      TrialCounts here;
      for (Run& run : runs) {
        for (; !run.keys.empty() && run.keys[0] == least; run.keys = run.keys.subspan(1))
          here = here + run.weight;
      }
      visit(below, here);
      below = below + here;
    }
  }

 private:
  struct Run {
    std::span<const ScoreKey> keys;
    TrialCounts weight;
  };
  std::array<std::vector<ScoreKey>, 2> firsts_;
  std::vector<Run> runs_;
};

RankingEstimate estimate_from_sketches(const RankSketch& targets, const RankSketch& non_targets,
                                       TrialCounts all) {
  // At any threshold, the errors of FAR and of FRR add up to no more than this.
  const double slack = static_cast<double>(targets.slack()) / static_cast<double>(all.targets) +
                       static_cast<double>(non_targets.slack()) / static_cast<double>(all.non_targets);
  const SketchWalk walk(targets, non_targets);
  __uint128_t half_wins = 0;
  CutRates closest(all, {});
  walk.for_each([&](TrialCounts below, TrialCounts here) {
    half_wins += __uint128_t{here.targets} * (2 * below.non_targets + here.non_targets);
    const CutRates rates(all, below + here);
    if (std::fabs(rates.gap()) < std::fabs(closest.gap())) closest = rates;
  });

  // The true rates may be closest wherever these are within twice the slack of their best.
  double spread = 0;
  const auto consider = [&](const CutRates& rates) {
    if (std::fabs(rates.gap()) <= std::fabs(closest.gap()) + 2 * slack + 0x1p-50)
      spread = std::max(spread, std::fabs(rates.mean() - closest.mean()));
  };
  consider(CutRates(all, {}));
  walk.for_each([&](TrialCounts below, TrialCounts here) { consider(CutRates(all, below + here)); });
  const auto half_pairs = static_cast<double>(__uint128_t{2} * all.targets * all.non_targets);
  return {all, static_cast<double>(half_wins) / half_pairs, safe_bound(slack), closest.mean(),
          safe_bound(spread + slack / 2)};
}

}  // namespace

RankingEstimate estimate_ranking(std::span<const ScoreCell> cells, const RankSketch& targets,
                                 const RankSketch& non_targets) {
  const TrialCounts all = count_trials(cells);
  constexpr double unknown = std::numeric_limits<double>::quiet_NaN();
  if (all.targets == 0 || all.non_targets == 0) return {all, unknown, unknown, unknown, unknown};
  RankingEstimate estimate = estimate_from_cells(cells, all);
  const bool doubts_auc = estimate.auc_error > auc_tolerance;
  const bool doubts_eer = estimate.eer_error > eer_tolerance;
  if (targets.levels().empty() || non_targets.levels().empty() || !(doubts_auc || doubts_eer))
    return estimate;

  const RankingEstimate sketched = estimate_from_sketches(targets, non_targets, all);
  if (doubts_auc && sketched.auc_error < estimate.auc_error) {
    estimate.auc = sketched.auc;
    estimate.auc_error = sketched.auc_error;
  }
  if (doubts_eer && sketched.eer_error < estimate.eer_error) {
    estimate.eer = sketched.eer;
    estimate.eer_error = sketched.eer_error;
  }
  return estimate;
}

void Ranking::add(std::span<const double> scores, bool targets) {
  summary_.add(scores, targets);
  (targets ? targets_ : non_targets_).add(scores);
}

void Ranking::merge(const Ranking& other) {
  summary_.merge(other.summary_.ignored_bits(), other.summary_.cells());
  targets_.merge(other.targets_);
  non_targets_.merge(other.non_targets_);
}

}  // namespace mixtide::algorithms
