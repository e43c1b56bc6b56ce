#pragma once

#include <cstdint>
#include <vector>

#include <mixtide/model.hpp>

/// The algorithms as the textbook has them, in plain float64 loops that share nothing with the product.
namespace mixtide::testing::oracle {

/// Results by row, and sums by component with moments about the component's given mean.
struct Pass {
  std::vector<std::int32_t> assignments;  ///< The best component; the lowest of equals.
  std::vector<double> scores;             ///< Squared distance, or log-likelihood.
  double score = 0;                       ///< Their sum.
  std::vector<double> count;
  Matrix first;
  Matrix second;
};

Pass assign(const Matrix& rows, const Matrix& centres);
Pass expect(const Matrix& rows, const GmmModel& model);

/// One row's posterior for every component.
std::vector<double> posteriors(std::span<const double> row, const GmmModel& model);

/// One Lloyd iteration. A centre without rows stays.
Matrix lloyd_step(const Matrix& rows, const Matrix& centres);
/// One EM iteration, with variances taken in a second sweep about the new means. A component without weight
/// keeps its mean and variance.
GmmModel em_step(const Matrix& rows, const GmmModel& model, double variance_floor = 0);

/// The worst difference of means in standard deviations, and of variances and weights relatively, over the
/// components that have more than ten of `rows` rows in `expected`. Infinite if there are none, or for a NaN.
double model_error(const GmmModel& actual, const GmmModel& expected, std::size_t rows);

}  // namespace mixtide::testing::oracle
