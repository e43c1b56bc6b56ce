#include <mixtide/algorithms/covariance.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include <mixtide/algorithms/portable_math.hpp>
#include <mixtide/error.hpp>

#include "src/symmetric.hpp"

namespace mixtide::algorithms {
namespace {

std::pair<std::size_t, std::size_t> covariance_shape(Covariance form, std::size_t components,
                                                     std::size_t columns) {
  if (form == Covariance::tied) return {columns, columns};
  if (form == Covariance::full) return {components, columns * columns};
  return {components, form == Covariance::diagonal ? columns : 1};
}

Factors factors_of(const GmmModel& model, std::size_t k) {
  if (std::optional<Factors> factors = factorise(covariance_of(model, k))) return std::move(*factors);
  Matrix covariance = covariance_of(model, k);
  std::vector<double> floors(covariance.rows);
  for (std::size_t d = 0; d < floors.size(); ++d) floors[d] = std::max(1e-6 * covariance(d, d), 1e-300);
  raise_to_floor(covariance, std::move(floors));
  if (std::optional<Factors> factors = factorise(std::move(covariance))) return std::move(*factors);
  throw Error(fmt::format("the covariance of component {} (counted from 0) is not finite", k));
}

}  // namespace

void check_width(Covariance form, std::size_t columns, const std::string& origin) {
  if (!has_matrices(form) || columns <= most_matrix_columns) return;
  throw Error(
      fmt::format("{}: has {} columns, beyond the limit of {} for {} covariance. Use fewer columns, or "
                  "--covariance diag.",
                  origin, columns, most_matrix_columns, name_of(form)));
}

Matrix blank_covariances(Covariance form, std::size_t components, std::size_t columns) {
  const auto [rows, width] = covariance_shape(form, components, columns);
  return {rows, width};
}

std::size_t covariance_values(Covariance form, std::size_t components, std::size_t columns) {
  const auto [rows, width] = covariance_shape(form, components, columns);
  return rows * width;
}

std::size_t free_parameters(const GmmModel& model) {
  const std::size_t columns = model.means.columns;
  const std::size_t values = model.covariances.values.size();
  // The weights sum to 1, so one of them is not free.
  return model.weights.size() - 1 + model.means.values.size() +
         (has_matrices(model.covariance) ? values / columns * (columns + 1) / 2 : values);
}

Matrix covariance_of(const GmmModel& model, std::size_t k) {
  if (model.covariance == Covariance::tied) return model.covariances;
  Matrix matrix(model.means.columns, model.means.columns);
  if (model.covariance == Covariance::full) {
    std::ranges::copy(model.covariances.row(k), matrix.values.begin());
  } else {
    for (std::size_t d = 0; d < matrix.rows; ++d) matrix(d, d) = variance_of(model, k, d);
  }
  return matrix;
}

GmmModel with_covariance(GmmModel model, Covariance form) {
  if (model.covariance == form) return model;
  const std::size_t columns = model.means.columns;
  const double total = std::accumulate(model.weights.begin(), model.weights.end(), 0.0);
  Matrix result = blank_covariances(form, model.means.rows, columns);
  for (std::size_t k = 0; k < model.means.rows; ++k) {
    const double share = model.weights[k] / total;
    if (form == Covariance::full) {
      std::ranges::copy(covariance_of(model, k).values, result.row(k).begin());
    } else if (form == Covariance::tied && model.covariance == Covariance::full) {
      for (std::size_t i = 0; i < columns * columns; ++i) result.values[i] += share * model.covariances(k, i);
    } else {
      for (std::size_t d = 0; d < columns; ++d) {
        const double variance = variance_of(model, k, d);
        if (form == Covariance::diagonal) result(k, d) = variance;
        if (form == Covariance::tied) result(d, d) += share * variance;
        if (form == Covariance::spherical) result(k, 0) += variance / static_cast<double>(columns);
      }
    }
  }
  model.covariances = std::move(result);
  model.covariance = form;
  return model;
}

std::size_t singular_covariances(const GmmModel& model) {
  if (!has_matrices(model.covariance)) return 0;
  std::size_t count = 0;
  for (std::size_t k = 0; k < (model.covariance == Covariance::tied ? 1 : model.means.rows); ++k) {
    count += factorise(covariance_of(model, k)) ? 0 : 1;
  }
  return count;
}

Matrix cholesky_factor(const GmmModel& model, std::size_t k) {
  Factors factors = factors_of(model, k);
  for (double& pivot : factors.pivots) pivot = std::sqrt(pivot);
  for (std::size_t d = 0; d < factors.pivots.size(); ++d) {
    for (std::size_t e = 0; e <= d; ++e) factors.lower(d, e) *= factors.pivots[e];
  }
  return std::move(factors.lower);
}

Whitening whitening_of(const GmmModel& model, std::size_t k) {
  Factors factors = factors_of(model, k);
  Whitening result{inverse_of_unit_lower(factors.lower), std::move(factors.pivots)};
  std::vector<double> own(result.variances.size());
  for (std::size_t d = 0; d < own.size(); ++d) {
    own[d] = variance_of(model, k, d);
    double uncorrelated = 0;
    for (std::size_t e = 0; e <= d; ++e) uncorrelated += result.matrix(d, e) * own[e] * result.matrix(d, e);
    result.magnification = std::max(result.magnification, uncorrelated / result.variances[d]);
  }
  return result;
}

double log_peak(double weight, std::span<const double> variances) {
  constexpr double log_two_pi = 1.8378770664093456;
  constexpr double log_two = 0.6931471805599453;
  // One logarithm: of the variances' product, kept as a mantissa and a power of two.
  double mantissa = 1;
  int exponent = 0;
  const auto split = [&exponent](double value) {
    int power = 0;
    value = std::frexp(value, &power);
    exponent += power;
    return value;
  };
  const auto moderate = [](double value) { return value > 0x1p-500 && value < 0x1p500; };
  for (const double variance : variances) {
    mantissa *= moderate(variance) ? variance : split(variance);
    if (!moderate(mantissa)) mantissa = split(mantissa);
  }
  const double log_determinant = portable_log(mantissa) + exponent * log_two;
  return portable_log(weight) - 0.5 * (static_cast<double>(variances.size()) * log_two_pi + log_determinant);
}

}  // namespace mixtide::algorithms
