#include <mixtide/algorithms/frame.hpp>

#include <algorithm>
#include <cmath>

#include <mixtide/algorithms/portable_math.hpp>

namespace mixtide::algorithms {
namespace {

/// Reorders the values.
double median(std::vector<double>& values) {
  const auto middle = values.begin() + static_cast<std::ptrdiff_t>(values.size() / 2);
  std::nth_element(values.begin(), middle, values.end());
  return *middle + 0.0;  // Zeros of either sign compare equal, so either might be here.
}

/// From at most 127 evenly spaced rows: any typical value serves, and this is computed for every pass.
std::vector<double> column_medians(const Matrix& matrix) {
  const std::size_t step = matrix.rows / 128 + 1;
  std::vector<double> medians(matrix.columns);
  std::vector<double> column;
  for (std::size_t d = 0; d < matrix.columns; ++d) {
    column.clear();
    for (std::size_t k = 0; k < matrix.rows; k += step) column.push_back(matrix(k, d));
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
  Frame frame{column_medians(centres), {}};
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
  Frame frame{column_medians(model.means), column_medians(model.covariances)};
  for (double& scale : frame.scale) scale = scale_for(scale);
  return frame;
}

std::vector<double> log_peaks(const GmmModel& model) {
  constexpr double log_two_pi = 1.8378770664093456;
  constexpr double log_two = 0.6931471805599453;
  std::vector<double> peaks(model.weights.size());
  for (std::size_t k = 0; k < peaks.size(); ++k) {
    // One logarithm per component: of the variances' product, kept as a mantissa and a power of two.
    double mantissa = 1;
    int exponent = 0;
    const auto split = [&exponent](double value) {
      int power = 0;
      value = std::frexp(value, &power);
      exponent += power;
      return value;
    };
    const auto moderate = [](double value) { return value > 0x1p-500 && value < 0x1p500; };
    for (const double variance : model.covariances.row(k)) {
      mantissa *= moderate(variance) ? variance : split(variance);
      if (!moderate(mantissa)) mantissa = split(mantissa);
    }
    const double log_determinant = portable_log(mantissa) + exponent * log_two;
    const auto columns = static_cast<double>(model.covariances.columns);
    peaks[k] = portable_log(model.weights[k]) - 0.5 * (columns * log_two_pi + log_determinant);
  }
  return peaks;
}

}  // namespace mixtide::algorithms
