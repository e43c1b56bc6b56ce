#include "src/mixture_update.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>

#include <mixtide/algorithms/frame.hpp>

#include "src/matrices.hpp"

namespace mixtide::algorithms {
namespace {

SumLayout layout_of(const GmmModel& model) {
  return {model.means.rows, model.means.columns, Moments::second};
}

std::vector<double> counts_of(const SumLayout& layout, const engine::ExactSums& sums) {
  std::vector<double> counts(layout.components);
  for (std::size_t k = 0; k < counts.size(); ++k) counts[k] = sums[layout.count(k)];
  return counts;
}

std::vector<double> shares_of(std::vector<double> counts) {
  const double total = std::accumulate(counts.begin(), counts.end(), 0.0);
  for (double& count : counts) count /= total;
  return counts;
}

}  // namespace

VarianceRule::VarianceRule(const GmmOptions& options, const ColumnSummary& columns)
    : regularization_(options.regularization) {
  for (const double variance : columns.variance) {
    const double unit = variance > 0 ? variance : 1;
    const double floor = options.variance_floor.value_or(1e-6 * unit);
    // Even a floor of 0 must leave a density: what remains is float64's own resolution.
    floors_.push_back(std::max(floor > 0 ? floor : 1e-30 * unit, 1e-300));
  }
}

double VarianceRule::operator()(double variance, std::size_t column) const {
  return std::max(std::max(variance, 0.0) + regularization_, floors_[column]);
}

GmmModel mixture_around(Matrix means, const ColumnSummary& columns, const VarianceRule& rule) {
  GmmModel model{.weights = std::vector<double>(means.rows, 1 / static_cast<double>(means.rows)),
                 .covariances = Matrix(means.rows, means.columns)};
  for (std::size_t k = 0; k < means.rows; ++k) {
    for (std::size_t d = 0; d < means.columns; ++d) model.covariances(k, d) = rule(columns.variance[d], d);
  }
  model.means = std::move(means);
  return model;
}

GmmModel mixture_of_clusters(Matrix centres, const engine::ExactSums& sums, const ColumnSummary& columns,
                             const VarianceRule& rule) {
  GmmModel model = mixture_around(std::move(centres), columns, rule);
  GmmModel fitted = maximise(model, sums, Update{}, rule);
  fitted.means = std::move(model.means);
  return fitted;
}

GmmModel maximise(const GmmModel& model, const engine::ExactSums& sums, const Update& update,
                  const VarianceRule& rule) {
  const SumLayout layout = layout_of(model);
  const std::vector<double> counts = counts_of(layout, sums);
  GmmModel next{update.weights ? shares_of(counts) : model.weights, model.means, model.covariances};
  for (std::size_t k = 0; k < layout.components; ++k) {
    if (counts[k] < 1e-100) continue;  // Its moments may have underflowed.
    for (std::size_t d = 0; d < layout.columns; ++d) {
      const double shift = update.means ? sums[layout.first(k, d)] / counts[k] : 0;
      if (update.means) next.means(k, d) += shift;
      if (update.variances)
        next.covariances(k, d) = rule(sums[layout.second(k, d)] / counts[k] - shift * shift, d);
    }
  }
  return next;
}

std::vector<std::uint32_t> unresolved_components(const GmmModel& before, const GmmModel& after,
                                                 const engine::ExactSums& sums, Precision precision) {
  const SumLayout layout = layout_of(before);
  const Frame frame = frame_of_mixture(before);
  // Kernels guard against the variances before the step, with some room for them to shrink. Those that take
  // moments about the frame's centre lose gap^2 / variance of their precision.
  const bool single = precision == Precision::float32;
  const double room = single ? 4 : 16;
  const double affordable_loss = single ? 500 : 2.5e5;
  std::vector<std::uint32_t> unresolved;
  for (std::uint32_t k = 0; k < layout.components; ++k) {
    if (sums[layout.count(k)] < 8) continue;  // So few rows say less about a variance than its rounding does.
    for (std::size_t d = 0; d < layout.columns; ++d) {
      const double variance = after.covariances(k, d);
      const double shift = after.means(k, d) - before.means(k, d);
      const double gap = after.means(k, d) - frame.centre[d];
      const bool cancelled = single && shift * shift > 100 * variance;
      const bool rounded =
          room * variance < before.covariances(k, d) && gap * gap > affordable_loss * variance;
      if (!cancelled && !rounded) continue;
      unresolved.push_back(k);
      break;
    }
  }
  return unresolved;
}

std::size_t reseed_starved(GmmModel& model, const engine::ExactSums& sums, const Update& update,
                           const VarianceRule& rule, engine::Random random) {
  const std::vector<double> counts = counts_of(layout_of(model), sums);
  if (!update.means || std::ranges::min(counts) >= starved_count) return 0;
  const std::size_t columns = model.means.columns;
  std::priority_queue<std::pair<double, std::size_t>> donors;
  for (std::size_t k = 0; k < counts.size(); ++k) {
    bool spread = false;
    for (std::size_t d = 0; d < columns; ++d) spread = spread || rule.has_spread(model.covariances(k, d), d);
    if (spread) donors.emplace(counts[k], k);
  }

  std::size_t moved = 0;
  for (std::size_t k = 0; k < counts.size() && !donors.empty() && donors.top().first >= 2; ++k) {
    if (counts[k] >= starved_count) continue;
    const auto [count, donor] = donors.top();
    donors.pop();
    for (std::size_t d = 0; d < columns; ++d) {
      const double variance = model.covariances(donor, d);
      const double side = random.uniform(k * columns + d) < 0.5 ? -1 : 1;
      const double step = rule.has_spread(variance, d) ? 0.2 * side * std::sqrt(variance) : 0;
      model.means(k, d) = model.means(donor, d) + step;
      model.means(donor, d) -= step;
    }
    if (update.variances) set_row(model.covariances, k, model.covariances.row(donor));
    if (update.weights)
      model.weights[k] = model.weights[donor] = (model.weights[k] + model.weights[donor]) / 2;
    donors.emplace(count / 2, donor);
    donors.emplace(count / 2, k);
    ++moved;
  }
  return moved;
}

}  // namespace mixtide::algorithms
