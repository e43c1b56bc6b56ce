#include "src/candidates.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <vector>

#include <mixtide/engine/unit_rows.hpp>

#include "cpu/routines.hpp"
#include "src/growing_centres.hpp"
#include "src/matrices.hpp"

namespace mixtide::algorithms {
namespace {

/// How many sweeps over all pairs of a candidate and a centre make about a quarter of a second's work.
std::size_t affordable_sweeps(const Matrix& candidates, std::size_t count) {
  return (std::size_t{1} << 31) / (candidates.rows * count * (candidates.columns + 8));
}

/// The first index whose share of the running totals holds `uniform`.
std::size_t pick(const std::vector<double>& totals, double uniform) {
  const auto found = std::ranges::upper_bound(totals, uniform * totals.back());
  return std::min(static_cast<std::size_t>(found - totals.begin()), totals.size() - 1);
}

Matrix greedy_plus_plus(const engine::Context& context, const Matrix& candidates,
                        std::span<const double> weights, std::size_t count, engine::Random random) {
  // About 2 + log(count), as the authors of k-means++ suggest.
  const std::size_t trials =
      std::clamp<std::size_t>(affordable_sweeps(candidates, count), 1, 2 + std::bit_width(count) * 2 / 3);
  const cpu::ExactRoutines& exact = cpu::default_routines().exact;
  std::vector<double> totals(candidates.rows);
  std::partial_sum(weights.begin(), weights.end(), totals.begin());
  std::vector<std::int32_t> labels(candidates.rows);
  std::vector<double> costs;  // Weight times d^2.
  std::vector<double> trial_costs;
  std::vector<double> best_costs;
  Matrix centres;
  centres.values.reserve(count * candidates.columns);

  for (std::uint64_t draw = 0; centres.rows < count;) {
    context.check_cancelled();
    std::size_t best = 0;
    double least = 0;
    for (std::size_t trial = 0; trial < (costs.empty() ? 1 : trials); ++trial) {
      const std::size_t drawn = pick(totals, random.uniform(draw++));
      std::ranges::fill(labels, static_cast<std::int32_t>(drawn));
      trial_costs.resize(candidates.rows);
      exact.distances(as_block(candidates), candidates, labels.data(), trial_costs.data());
      double total = 0;
      for (std::size_t i = 0; i < candidates.rows; ++i) {
        trial_costs[i] *= weights[i];
        if (!costs.empty()) trial_costs[i] = std::min(trial_costs[i], costs[i]);
        total += trial_costs[i];
      }
      if (trial > 0 && total >= least) continue;
      best = drawn;
      least = total;
      best_costs.swap(trial_costs);
    }
    append_row(centres, candidates.row(best));
    costs.swap(best_costs);
    std::partial_sum(costs.begin(), costs.end(), totals.begin());
  }
  return centres;
}

/// Plain k-means++ for large problems. A candidate is drawn by its settled distance, and accepted with the
/// ratio of its present one to that.
Matrix batched_plus_plus(const engine::Context& context, const Matrix& candidates,
                         std::span<const double> weights, std::size_t count, engine::Random random) {
  constexpr std::size_t most_rejections = 256;
  GrowingCentres distances(context, candidates);
  std::vector<double> totals(candidates.rows);
  std::partial_sum(weights.begin(), weights.end(), totals.begin());
  Matrix centres;
  centres.values.reserve(count * candidates.columns);
  std::size_t rejections = 0;
  for (std::uint64_t draw = 0; centres.rows < count; draw += 2) {
    const std::size_t drawn = pick(totals, random.uniform(draw));
    const bool accepted = centres.rows == 0 || totals.back() == 0 ||
                          random.uniform(draw + 1) * distances.settled()[drawn] < distances.square(drawn);
    if (accepted) append_row(centres, candidates.row(drawn));
    const bool stale = accepted ? distances.add(candidates.row(drawn)) || centres.rows == 1
                                : ++rejections == most_rejections;
    if (!stale) continue;
    distances.settle();
    rejections = 0;
    std::ranges::transform(weights, distances.settled(), totals.begin(), std::multiplies());
    std::partial_sum(totals.begin(), totals.end(), totals.begin());
  }
  return centres;
}

void lloyd_step(const engine::Context& context, const Matrix& candidates, std::span<const double> weights,
                Metric metric, Matrix& centres) {
  const cpu::ExactRoutines& exact = cpu::default_routines().exact;
  Matrix shifts(centres.rows, centres.columns);
  std::vector<double> counts(centres.rows);
  for (std::size_t i = 0; i < candidates.rows; ++i) {
    context.check_cancelled();
    double square = 0;
    const auto k =
        static_cast<std::size_t>(exact.nearest(cpu::rows_of(as_block(candidates), i), centres, square));
    counts[k] += weights[i];
    for (std::size_t d = 0; d < centres.columns; ++d)
      shifts(k, d) += weights[i] * (candidates(i, d) - centres(k, d));
  }
  for (std::size_t k = 0; k < centres.rows; ++k) {
    if (counts[k] == 0) continue;
    const std::span<double> mean = shifts.row(k);
    for (std::size_t d = 0; d < centres.columns; ++d) mean[d] = centres(k, d) + mean[d] / counts[k];
    if (metric == Metric::euclidean || engine::scale_to_unit_length(mean)) set_row(centres, k, mean);
  }
}

}  // namespace

Matrix cluster_candidates(const engine::Context& context, const Matrix& candidates,
                          std::span<const double> weights, std::size_t count, Metric metric,
                          engine::Random random) {
  if (affordable_sweeps(candidates, count) == 0)
    return batched_plus_plus(context, candidates, weights, count, random);
  Matrix centres = greedy_plus_plus(context, candidates, weights, count, random);
  for (std::size_t step = 0; step < std::min<std::size_t>(affordable_sweeps(candidates, count), 5); ++step) {
    lloyd_step(context, candidates, weights, metric, centres);
  }
  return centres;
}

}  // namespace mixtide::algorithms
