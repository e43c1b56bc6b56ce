#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "cpu/buffers.hpp"
#include "cpu/matrix_routines.hpp"

namespace mixtide::algorithms::cpu {

/// Adds up u u' over one component's rows, with u = (x - mean, 1) times the root of the row's share.
template <class T>
class OuterProducts {
 public:
  static std::size_t bytes(std::size_t columns) {
    return (padded_size<T>(batch, columns) + padded_size<T>(columns, columns)) * sizeof(T);
  }

  OuterProducts(const MatrixTable& table, std::span<const double> scale)
      : routines_(table.of<T>()),
        scale_(scale),
        rows_(padded_size<T>(batch, scale.size())),
        sums_(padded_size<T>(scale.size(), scale.size())) {
    for (const double value : scale) units_.push_back(1 / value);
  }

  /// Writes the first and cross moments, times `unit`.
  void take(const engine::Block& block, const ChosenRows& chosen, const double* mean, double unit,
            double* __restrict terms) {
    const std::size_t columns = block.columns;
    const std::size_t pitch = pitch_for<T>(columns);
    std::fill_n(sums_.data(), padded_size<T>(columns, columns), T(0));
    for (std::size_t first = 0; first < chosen.count; first += batch) {
      const ChosenRows some{std::min(batch, chosen.count - first), chosen.rows + first,
                            chosen.factors + first};
      routines_.deviations(block, some, mean, scale_.data(), rows_.data());
      routines_.add_products(rows_.data(), rows_.data(), some.count, columns, sums_.data());
    }
    const double* units = units_.data();
    for (std::size_t d = 0; d < columns; ++d) *terms++ = sums_[columns * pitch + d] * units[d] * unit;
    for (std::size_t d = 0; d < columns; terms += ++d) {
      const T* sums = &sums_[d * pitch];
      for (std::size_t e = 0; e <= d; ++e) terms[e] = sums[e] * units[d] * units[e] * unit;
    }
  }

 private:
  static constexpr std::size_t batch = 256 / sizeof(T);  ///< Rows that stay in the first-level cache.

  const MatrixRoutines<T>& routines_;
  std::span<const double> scale_;
  std::vector<double> units_;
  Aligned<T> rows_;
  Aligned<T> sums_;
};

}  // namespace mixtide::algorithms::cpu
