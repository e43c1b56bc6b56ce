#include "cpu/packed_centres.hpp"

#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "cpu/routines.hpp"

namespace mixtide::algorithms::cpu {

CentrePacker::CentrePacker(const Matrix& centres, Frame frame, bool integers)
    : centres_(centres),
      integers_(integers),
      frame_(std::move(frame)),
      // Rounding errors, in units of 2^-24 (|z|^2 + |c|^2): twice each step of the product, once each step of
      // |z|^2, and a few for the casts.
      shrink_(1 - static_cast<float>(3 * centres.columns + 16) * 0x1p-24F) {
  // Rounding to integers moves a row or a centre by at most half the root of D, in its own units.
  if (integers) shrink_ -= 1.05F * std::sqrt(static_cast<float>(centres.columns)) / integer_length;
}

void CentrePacker::pack(std::size_t k, float* words, std::size_t stride) const {
  if (k >= centres_.rows) {
    *words = std::numeric_limits<float>::max() / 2;
    return;
  }
  const std::size_t columns = centres_.columns;
  const auto framed = [&](std::size_t d) { return (centres_(k, d) - frame_.centre[d]) * frame_.scale[d]; };
  double square = 0;
  for (std::size_t d = 0; d < columns; ++d) square += framed(d) * framed(d);
  if (square > 100 * largest_screened_square) {
    *words = static_cast<float>(10 * largest_screened_square);
    return;
  }
  *words = static_cast<float>(square * shrink_ - 1e-30);  // The last term covers underflow.
  if (!integers_) {
    for (std::size_t d = 0; d < columns; ++d) words[(d + 1) * stride] = static_cast<float>(-2 * framed(d));
    return;
  }
  const double scale = integer_length / std::sqrt(std::max<double>(square, least_scaled_square));
  words[stride] = static_cast<float>(-2 / scale);
  const auto rounded = [&](std::size_t d) -> std::uint32_t {
    return d < columns ? static_cast<std::uint16_t>(std::lrint(framed(d) * scale)) : 0;
  };
  for (std::size_t d = 0; d < columns; d += 2)
    words[(d / 2 + 2) * stride] = std::bit_cast<float>(rounded(d) | rounded(d + 1) << 16);
}

}  // namespace mixtide::algorithms::cpu
