#include <mixtide/algorithms/frame.hpp>

#include <algorithm>
#include <cmath>

#include <mixtide/algorithms/covariance.hpp>

namespace mixtide::algorithms {
namespace {

/// Reorders the values.
double median(std::vector<double>& values) {
  const auto middle = values.begin() + static_cast<std::ptrdiff_t>(values.size() / 2);
  std::nth_element(values.begin(), middle, values.end());
  return *middle + 0.0;  // Zeros of either sign compare equal, so either might be here.
}

/// From at most 127 evenly spaced rows: any typical value serves, and this is computed for every pass.
template <class Value>
std::vector<double> column_medians(const Matrix& shape, const Value& value) {
  const std::size_t step = shape.rows / 128 + 1;
  std::vector<double> medians(shape.columns);
  std::vector<double> column;
  for (std::size_t d = 0; d < shape.columns; ++d) {
    column.clear();
    for (std::size_t k = 0; k < shape.rows; k += step) column.push_back(value(k, d));
    medians[d] = median(column);
  }
  return medians;
}

/// The power of two that brings the root of `square` near 1.
double scale_for(double square) {
  return square > 0 ? std::ldexp(1.0, -std::clamp((std::ilogb(square) + 1) >> 1, -480, 480)) : 1;
}

}  // namespace

Frame frame_of_centres(const Matrix& centres) {
  Frame frame{column_medians(centres, centres), {}};
  std::vector<double> squares;
  for (std::size_t k = 0; k < centres.rows; ++k) {
    double square = 0;
    for (std::size_t d = 0; d < centres.columns; ++d) {
      square += (centres(k, d) - frame.centre[d]) * (centres(k, d) - frame.centre[d]);
    }
    if (square > 0) squares.push_back(square);
  }
  frame.scale.assign(centres.columns, squares.empty() ? 1 : scale_for(median(squares)));
  return frame;
}

Frame frame_of_mixture(const GmmModel& model) {
  const auto variance = [&](std::size_t k, std::size_t d) { return variance_of(model, k, d); };
  Frame frame{column_medians(model.means, model.means), column_medians(model.means, variance)};
  for (double& scale : frame.scale) scale = scale_for(scale);
  return frame;
}

std::vector<double> log_peaks(const GmmModel& model) {
  std::vector<double> peaks(model.weights.size());
  for (std::size_t k = 0; k < peaks.size(); ++k)
    peaks[k] = log_peak(model.weights[k], model.covariances.row(k));
  return peaks;
}

}  // namespace mixtide::algorithms
