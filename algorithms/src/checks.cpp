#include "src/checks.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include <mixtide/algorithms/covariance.hpp>
#include <mixtide/algorithms/trainer.hpp>
#include <mixtide/limits.hpp>

namespace mixtide::algorithms {
namespace {

void check_matrix(const Matrix& matrix, const std::string& origin) {
  for (std::size_t d = 0; d < matrix.rows; ++d) {
    for (std::size_t e = 0; e < d; ++e) {
      const double value = matrix(d, e);
      // One that was inverted or summed in float32 is symmetric only so far.
      const double slack = 1e-5 * std::sqrt(matrix(d, d)) * std::sqrt(matrix(e, e));
      if (std::fabs(value) <= 1e300 && std::fabs(value - matrix(e, d)) <= slack) continue;
      throw Error(fmt::format(
          "{} must be finite and symmetric, but has {:g} in row {}, column {} (counted from 0), and "
          "{:g} opposite",
          origin, value, d, e, matrix(e, d)));
    }
  }
}

void check_covariances(const GmmModel& model, const std::string& origin) {
  const bool tied = model.covariance == Covariance::tied;
  const std::size_t count = tied ? 1 : model.means.rows;
  for (std::size_t k = 0; k < count; ++k) {
    for (std::size_t d = 0; d < model.means.columns; ++d) {
      const double value = variance_of(model, k, d);
      if (value >= 1e-300 && value <= 1e300) continue;
      throw Error(fmt::format(
          "{}: the variance of component {}, column {} (counted from 0) is {:g}, but must be positive "
          "and finite (1e-300 to 1e300)",
          origin, k, d, value));
    }
    if (!has_matrices(model.covariance)) continue;
    check_matrix(covariance_of(model, k),
                 origin + (tied ? ": the covariance" : fmt::format(": the covariance of component {}", k)));
  }
}

}  // namespace

void check_centres(const Matrix& centres, const std::string& origin) {
  if (centres.rows == 0 || centres.rows > limits::components || centres.columns == 0 ||
      centres.columns > limits::columns) {
    throw Error(fmt::format("{}: has {} components of {} columns, but the limits are 1 to {} and 1 to {}",
                            origin, centres.rows, centres.columns, limits::components, limits::columns));
  }
  if (centres.values.size() != centres.rows * centres.columns) {
    throw Error(fmt::format("{}: has {} values for {} x {} means", origin, centres.values.size(),
                            centres.rows, centres.columns));
  }
  // Rounding or a split may leave a mean a little outside the data's range.
  for (std::size_t i = 0; i < centres.values.size(); ++i) {
    if (std::fabs(centres.values[i]) <= 2 * limits::magnitude) continue;
    throw Error(fmt::format(
        "{}: the mean of component {}, column {} (counted from 0) is {:g}, but must be finite and "
        "within the limit of {:g}",
        origin, i / centres.columns, i % centres.columns, centres.values[i], limits::magnitude));
  }
}

void check_mixture(const GmmModel& model, const std::string& origin) {
  const Matrix& means = model.means;
  const Matrix& variances = model.covariances;
  check_centres(means, origin);
  check_width(model.covariance, means.columns, origin);
  const std::size_t values = covariance_values(model.covariance, means.rows, means.columns);
  const std::size_t rows = model.covariance == Covariance::tied ? means.columns : means.rows;
  if (model.weights.size() != means.rows || variances.rows != rows || variances.columns != values / rows ||
      variances.values.size() != values) {
    const std::string what = model.covariance == Covariance::diagonal
                                 ? "variances"
                                 : fmt::format("{} covariances", name_of(model.covariance));
    throw Error(fmt::format("{}: has {} x {} means, but {} x {} {} and {} weights", origin, means.rows,
                            means.columns, variances.rows, variances.columns, what, model.weights.size()));
  }
  check_covariances(model, origin);
  for (std::size_t k = 0; k < means.rows; ++k) {
    if (model.weights[k] >= 0) continue;
    throw Error(
        fmt::format("{}: the weight of component {} (counted from 0) is {:g}, but must be from 0 to 1",
                    origin, k, model.weights[k]));
  }
  const double total = std::accumulate(model.weights.begin(), model.weights.end(), 0.0);
  if (std::fabs(total - 1) > 1e-2) {
    throw Error(fmt::format("{}: the weights sum to {:g}, not 1. Divide them by their sum.", origin, total));
  }
}

void check_model(const Model& model, const std::string& origin) {
  if (const auto* mixture = std::get_if<GmmModel>(&model)) return check_mixture(*mixture, origin);
  check_centres(std::get<KMeansModel>(model).centroids, origin);
}

std::size_t settle_components(std::size_t components, const Matrix* start, std::size_t restarts) {
  if (restarts == 0) throw UsageError("--restarts must be at least 1");
  if (restarts > limits::restarts) {
    throw UsageError(fmt::format("--restarts is {}, beyond the limit of {}", restarts, limits::restarts));
  }
  if (components > limits::components) {
    throw UsageError(
        fmt::format("-k is {}, beyond the limit of {} components", components, limits::components));
  }
  if (start == nullptr) {
    if (components == 0) throw UsageError("give the number of components, at least 1, with -k");
    return components;
  }
  if (restarts > 1) throw UsageError("--restarts would repeat the same run, since --init gives the start");
  if (components > 0 && components != start->rows) {
    throw UsageError(fmt::format("-k is {}, but the start given with --init has {} components. Leave -k out.",
                                 components, start->rows));
  }
  return start->rows;
}

void check_amount(const char* option, double value) {
  if (!(value >= 0 && value <= 1e250)) {
    throw UsageError(fmt::format("{} is {:g}, but must be from 0 to 1e250", option, value));
  }
}

void check_data(const engine::Catalog& catalog, std::size_t components, const Matrix* start) {
  if (start != nullptr && start->columns != catalog.columns()) {
    throw Error(
        fmt::format("the data has {} columns, but the start has {}", catalog.columns(), start->columns));
  }
  if (catalog.rows() < components) {
    throw Error(
        fmt::format("{} rows are fewer than the {} components asked for. Use a smaller -k or more data.",
                    catalog.rows(), components));
  }
}

}  // namespace mixtide::algorithms
