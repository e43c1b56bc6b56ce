#include "symmetric.hpp"

#include <cmath>
#include <vector>

namespace mixtide::io {

/// Goodnight's sweep of each column in turn leaves minus the inverse. Its pivots are the squares of those of
/// Cholesky's factor.
std::optional<double> invert_symmetric(std::span<double> matrix, std::size_t size) {
  const auto lower = [&](std::size_t i, std::size_t j) -> double& {
    return i < j ? matrix[j * size + i] : matrix[i * size + j];
  };
  std::vector<double> column(size);
  double log_determinant = 0;
  for (std::size_t swept = 0; swept < size; ++swept) {
    for (std::size_t i = 0; i < size; ++i) column[i] = lower(i, swept);
    const double pivot = column[swept];
    if (!(pivot > 0) || !std::isfinite(pivot)) return std::nullopt;
    log_determinant += std::log(pivot);
    for (std::size_t i = 0; i < size; ++i) {
      const double ratio = column[i] / pivot;
      for (std::size_t j = 0; j <= i; ++j) matrix[i * size + j] -= ratio * column[j];
    }
    for (std::size_t i = 0; i < size; ++i) lower(i, swept) = column[i] / pivot;
    lower(swept, swept) = -1 / pivot;
  }
  for (std::size_t i = 0; i < size; ++i) {
    for (std::size_t j = 0; j <= i; ++j)
      matrix[j * size + i] = matrix[i * size + j] = 0 - matrix[i * size + j];
  }
  return log_determinant;
}

}  // namespace mixtide::io
