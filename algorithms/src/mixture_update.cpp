#include "src/mixture_update.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <mixtide/algorithms/covariance.hpp>
#include <mixtide/algorithms/frame.hpp>
#include <mixtide/engine/wide_loops.hpp>

#include "src/matrices.hpp"
#include "src/symmetric.hpp"

namespace mixtide::algorithms {
namespace {

/// Below this count, moments may have underflowed.
constexpr double least_count = 1e-100;

/// Moves a lower triangle of cross moments to an origin that lies `step` further on.
void move_triangle(double* cross, const double* first, double count, std::span<const double> step) {
  for (std::size_t d = 0; d < step.size(); cross += ++d) {
    const double moved = first[d] - count * step[d];
    for (std::size_t e = 0; e <= d; ++e) cross[e] -= step[d] * first[e] + moved * step[e];
  }
}

void subtract_product(double* triangle, double factor, std::span<const double> left,
                      std::span<const double> right) {
  for (std::size_t d = 0; d < left.size(); triangle += ++d) {
    for (std::size_t e = 0; e <= d; ++e) triangle[e] -= factor * left[d] * right[e];
  }
}

Matrix matrix_of_triangle(const double* triangle, std::size_t size, double count) {
  Matrix matrix(size, size);
  for (std::size_t d = 0; d < size; triangle += ++d) {
    for (std::size_t e = 0; e <= d; ++e) matrix(d, e) = matrix(e, d) = triangle[e] / count;
  }
  return matrix;
}

MIXTIDE_WIDE_LOOPS void shift_mean(const double* first, double count, std::span<double> shift, double* mean) {
  for (std::size_t d = 0; d < shift.size(); ++d) {
    shift[d] = first[d] / count;
    mean[d] += shift[d];
  }
}

/// About a mean that has moved by `shift`.
MIXTIDE_WIDE_LOOPS void take_variances(const double* second, double count, std::span<const double> shift,
                                       double* variances) {
  for (std::size_t d = 0; d < shift.size(); ++d) variances[d] = second[d] / count - shift[d] * shift[d];
}

MIXTIDE_WIDE_LOOPS void raise_variances(std::span<double> variances, double added, const double* floors) {
  for (std::size_t d = 0; d < variances.size(); ++d) {
    const double variance = (variances[d] < 0 ? 0 : variances[d]) + added;
    variances[d] = variance < floors[d] ? floors[d] : variance;
  }
}

/// Whether some variance is now under 1 / `factor` of what it was.
MIXTIDE_WIDE_LOOPS bool has_narrowed(std::span<const double> before, std::span<const double> after,
                                     double factor) {
  std::int64_t narrowed = 0;
  for (std::size_t d = 0; d < before.size(); ++d) narrowed += factor * after[d] < before[d] ? 1 : 0;
  return narrowed > 0;
}

/// Float32 cross moments are taken about the old mean, each accurate relative to its columns' own.
bool full_is_unresolved(const GmmModel& before, const GmmModel& after, std::size_t k) {
  const Whitening whitening = whitening_of(after, k);
  double moved = 0;
  for (std::size_t d = 0; d < after.means.columns; ++d) {
    const double shift = after.means(k, d) - before.means(k, d);
    moved = std::max(moved, shift * shift / variance_of(after, k, d));
  }
  return whitening.magnification * (1 + moved) > 400 && !whitening_of(before, k).delicate();
}

}  // namespace

VarianceRule::VarianceRule(const GmmOptions& options, const ColumnSummary& columns)
    : regularization_(options.regularization) {
  const auto floor_for = [&](double variance) {
    const double unit = variance > 0 ? variance : 1;
    const double floor = options.variance_floor.value_or(1e-6 * unit);
    // Even a floor of 0 must leave a density: what remains is float64's own resolution.
    return std::max(floor > 0 ? floor : 1e-30 * unit, 1e-300);
  };
  for (const double variance : columns.variance) floors_.push_back(floor_for(variance));
  for (std::size_t d = 0; !options.variance_floor && d < floors_.size(); ++d) {
    if (columns.variance[d] > 0) columns_with_default_floor_.push_back(d);
  }
  spherical_floor_ = floor_for(std::accumulate(columns.variance.begin(), columns.variance.end(), 0.0) /
                               static_cast<double>(floors_.size()));
}

double VarianceRule::operator()(double variance, std::size_t column) const {
  return std::max(std::max(variance, 0.0) + regularization_, floors_[column]);
}

double VarianceRule::spherical(double variance) const {
  return std::max(std::max(variance, 0.0) + regularization_, spherical_floor_);
}

void VarianceRule::apply(std::span<double> variances) const {
  raise_variances(variances, regularization_, floors_.data());
}

bool VarianceRule::apply(Matrix& covariance) const {
  for (std::size_t d = 0; d < covariance.rows; ++d) {
    covariance(d, d) = std::max(covariance(d, d), 0.0) + regularization_;
  }
  return raise_to_floor(covariance, floors_);
}

bool VarianceRule::has_spread(const GmmModel& model, std::size_t k) const {
  if (model.covariance == Covariance::spherical) return model.covariances(k, 0) > 2 * spherical(0);
  for (std::size_t d = 0; d < floors_.size(); ++d) {
    if (has_spread(variance_of(model, k, d), d)) return true;
  }
  return false;
}

std::optional<std::size_t> VarianceRule::column_held_by_default_floor(const GmmModel& model) const {
  if (has_matrices(model.covariance)) return std::nullopt;
  for (const std::size_t d : columns_with_default_floor_) {
    const double floor = model.covariance == Covariance::spherical ? spherical_floor_ : floors_[d];
    double weight = 0;
    for (std::size_t k = 0; k < model.means.rows; ++k)
      weight += variance_of(model, k, d) == floor ? model.weights[k] : 0;
    if (weight > 0.5) return d;
  }
  return std::nullopt;
}

double count_unit(const engine::Dataset& data) { return std::max(data.unit_weight(), 1e-30 * data.weight()); }

Totals totals_of(const GmmModel& model, const engine::ExactSums& sums, double unit) {
  const MixtureLayout layout(model);
  Totals totals(layout.size());
  sums.read(0, totals);
  if (unit != 1) {
    for (double& total : totals) total /= unit;
  }
  if (!layout.pools) return totals;
  const Frame frame = frame_of_mixture(model);
  std::vector<double> gap(layout.columns);
  for (std::size_t k = 0; k < layout.components; ++k) {
    for (std::size_t d = 0; d < gap.size(); ++d) gap[d] = model.means(k, d) - frame.centre[d];
    subtract_product(&totals[layout.pooled(0, 0)], 1, {&totals[layout.first(k, 0)], gap.size()}, gap);
  }
  return totals;
}

void recentre(Totals& totals, const GmmModel& model, const Matrix& means) {
  const MixtureLayout layout(model);
  std::vector<double> step(layout.columns);
  for (std::size_t k = 0; k < layout.components; ++k) {
    for (std::size_t d = 0; d < step.size(); ++d) step[d] = means(k, d) - model.means(k, d);
    const double count = totals[layout.count(k)];
    double* first = &totals[layout.first(k, 0)];
    if (has_matrices(model.covariance)) {
      move_triangle(&totals[layout.pools ? layout.pooled(0, 0) : layout.cross(k, 0, 0)], first, count, step);
    }
    for (std::size_t d = 0; d < step.size(); ++d) {
      const double moved = first[d] - count * step[d];
      if (layout.moments == Moments::second) totals[layout.second(k, d)] -= step[d] * (first[d] + moved);
      first[d] = moved;
    }
  }
}

GmmModel mixture_around(Matrix means, const ColumnSummary& columns, const VarianceRule& rule) {
  GmmModel model{.weights = std::vector<double>(means.rows, 1 / static_cast<double>(means.rows)),
                 .covariances = Matrix(means.rows, means.columns)};
  for (std::size_t k = 0; k < means.rows; ++k) {
    set_row(model.covariances, k, columns.variance);
    rule.apply(model.covariances.row(k));
  }
  model.means = std::move(means);
  return model;
}

GmmModel mixture_of_clusters(Matrix centres, const engine::ExactSums& sums, const ColumnSummary& columns,
                             const VarianceRule& rule) {
  GmmModel model = mixture_around(std::move(centres), columns, rule);
  const MixtureLayout layout(model);
  double largest = 0;
  for (std::size_t k = 0; k < layout.components; ++k) largest = std::max(largest, sums[layout.count(k)]);
  const double unit = std::ldexp(1.0, std::ilogb(largest));  // Any that is near the weights' scale serves.
  GmmModel fitted = maximise(model, totals_of(model, sums, unit), Update{}, rule);
  fitted.means = std::move(model.means);
  return fitted;
}

GmmModel maximise(const GmmModel& model, const Totals& totals, const Update& update, const VarianceRule& rule,
                  std::size_t* floored) {
  const MixtureLayout layout(model);
  const std::size_t columns = layout.columns;
  GmmModel next{model.weights, model.means, model.covariances, {}, {}, model.covariance};
  double total = 0;
  for (std::size_t k = 0; k < layout.components; ++k) total += totals[layout.count(k)];

  std::size_t raised = 0;
  const auto covariance_from = [&](const std::vector<double>& triangle, double count) {
    Matrix covariance = matrix_of_triangle(triangle.data(), columns, count);
    raised += rule.apply(covariance) ? 1 : 0;
    return covariance;
  };
  // One component's cross moments, or else the pooled ones.
  std::vector<double> triangle(totals.begin() + static_cast<std::ptrdiff_t>(layout.pooled(0, 0)),
                               totals.end());
  std::vector<double> shift(columns);
  for (std::size_t k = 0; k < layout.components; ++k) {
    const double count = totals[layout.count(k)];
    if (update.weights) next.weights[k] = count / total;
    if (count < least_count) continue;
    if (update.means) shift_mean(&totals[layout.first(k, 0)], count, shift, next.means.row(k).data());
    if (!update.variances) continue;
    if (model.covariance == Covariance::diagonal) {
      take_variances(&totals[layout.second(k, 0)], count, shift, next.covariances.row(k).data());
      rule.apply(next.covariances.row(k));
    } else if (model.covariance == Covariance::spherical) {
      std::vector<double> variances(columns);
      take_variances(&totals[layout.second(k, 0)], count, shift, variances.data());
      const double sum = std::accumulate(variances.begin(), variances.end(), 0.0);
      next.covariances(k, 0) = rule.spherical(sum / static_cast<double>(columns));
    } else {
      if (!layout.pools)
        triangle.assign(totals.data() + layout.cross(k, 0, 0), totals.data() + layout.count(k + 1));
      subtract_product(triangle.data(), count, shift, shift);
      if (!layout.pools) set_row(next.covariances, k, covariance_from(triangle, count).values);
    }
  }
  if (layout.pools && update.variances) next.covariances = covariance_from(triangle, total);
  if (floored != nullptr) *floored = raised;
  return next;
}

std::size_t floor_singular(GmmModel& model, const VarianceRule& rule) {
  if (!has_matrices(model.covariance)) return 0;
  const std::size_t size = model.means.columns * model.means.columns;
  std::size_t count = 0;
  for (std::size_t k = 0; k < model.covariances.values.size() / size; ++k) {
    Matrix covariance = covariance_of(model, k);
    if (factorise(covariance)) continue;
    rule.apply(covariance);
    std::ranges::copy(covariance.values, &model.covariances.values[k * size]);
    ++count;
  }
  return count;
}

std::vector<std::uint32_t> unresolved_components(const GmmModel& before, const GmmModel& after,
                                                 const Totals& totals, Precision precision) {
  const bool single = precision == Precision::float32;
  const bool full = before.covariance == Covariance::full;
  // These take their moments in float64 and about the components' own means.
  if (before.covariance == Covariance::tied || (full && !single)) return {};
  const MixtureLayout layout(before);
  std::optional<Frame> frame;  // Seldom needed, and for few rows dearer than a pass.
  // Kernels guard against the variances before the step, with some room for them to shrink. Those that take
  // moments about the frame's centre lose gap^2 / variance of their precision.
  const double room = single ? 4 : 16;
  const double affordable_loss = single ? 500 : 2.5e5;
  const auto diagonal_is_unresolved = [&](std::size_t k) {
    if (!single && !has_narrowed(before.covariances.row(k), after.covariances.row(k), room)) return false;
    for (std::size_t d = 0; d < layout.columns; ++d) {
      const double variance = variance_of(after, k, d);
      const double shift = after.means(k, d) - before.means(k, d);
      if (single && shift * shift > 100 * variance) return true;  // Cancelled.
      if (!(room * variance < variance_of(before, k, d))) continue;
      if (!frame) frame = frame_of_mixture(before);
      const double gap = after.means(k, d) - frame->centre[d];
      if (gap * gap > affordable_loss * variance) return true;  // Rounded.
    }
    return false;
  };
  std::vector<std::uint32_t> unresolved;
  for (std::uint32_t k = 0; k < layout.components; ++k) {
    if (totals[layout.count(k)] < 8)
      continue;  // So few rows say less about a variance than its rounding does.
    if (full ? full_is_unresolved(before, after, k) : diagonal_is_unresolved(k)) unresolved.push_back(k);
  }
  return unresolved;
}

}  // namespace mixtide::algorithms
