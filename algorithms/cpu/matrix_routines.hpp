#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/routines.hpp"

/// The vector code of full and tied covariances. Every result is one chain of fused multiply-adds in a fixed
/// order, so all tables give the same bits.
namespace mixtide::algorithms::cpu {

/// Rows of a matrix in one register tile.
inline constexpr std::size_t matrix_tile = 6;
/// Columns of padded rows come in multiples of this.
inline constexpr std::size_t matrix_step = 16;

/// From one padded row to the next, for `columns` and one more: an odd number of cache lines, so that the
/// rows fall into all cache sets.
template <class T>
constexpr std::size_t pitch_for(std::size_t columns) {
  constexpr std::size_t line = 64 / sizeof(T);
  return (round_up(columns + 1, matrix_step) / line | 1) * line;
}

/// Values in so many padded rows, and in the rest of their last tile.
template <class T>
constexpr std::size_t padded_size(std::size_t rows, std::size_t columns) {
  return (rows + matrix_tile) * pitch_for<T>(columns);
}

/// Values that MatrixRoutines::score() takes for each component.
constexpr std::size_t triangle_weights(std::size_t columns) { return columns * (columns + 3) / 2 + 1; }

/// Calls visit(d, e) in the order in which MatrixRoutines::score() takes P(d, e), with e = columns for q(d).
/// The component's peak comes last.
template <class Visit>
void for_each_triangle_weight(std::size_t columns, const Visit& visit) {
  for (std::size_t top = 0, height = 1; top < columns; top += height) {
    if (top >= columns % matrix_tile) height = matrix_tile;
    for (std::size_t d = top; d < top + height; ++d) visit(d, columns);
    for (std::size_t e = 0; e < top + height; ++e) {
      for (std::size_t d = std::max(top, e); d < top + height; ++d) visit(d, e);
    }
  }
}

/// Some of a block's rows, each with a factor.
struct ChosenRows {
  std::size_t count = 0;
  const std::uint32_t* rows = nullptr;  ///< Null for the first `count`.
  const double* factors = nullptr;      ///< Null for 1.
};

template <class T>
struct MatrixRoutines {
  /// scores[k * stride + row] = peak - |P z + q|^2 with P lower triangular, and raises best[row] to the
  /// largest.
  void (*score)(const ChunkView<T>& chunk, const T* weights, std::size_t components, T* scores,
                std::size_t stride, T* best);

  /// Padded rows of (x - mean) * scale * factor, worked out in float64, and then the factor.
  void (*deviations)(const engine::Block& block, const ChosenRows& chosen, const double* mean,
                     const double* scale, T* out);

  /// Adds the sum of left[d] right[e] over `count` padded rows to sums(d, e), for e <= d <= columns. What
  /// lies above the diagonal of `sums` has no meaning.
  void (*add_products)(const T* left, const T* right, std::size_t count, std::size_t columns, T* sums);
};

/// Rows of a chunk that matter to each component: those of component k are starts[k] to starts[k + 1].
struct Shares {
  std::size_t components = 0;
  const std::uint32_t* starts = nullptr;
  const std::uint8_t* rows = nullptr;
  const double* shares = nullptr;
};

struct MatrixTable {
  MatrixRoutines<float> single;
  MatrixRoutines<double> twice;

  /// Multiplies padded rows by a lower triangular matrix, whose columns are the padded rows of `transposed`.
  void (*transform)(const double* rows, std::size_t count, std::size_t columns, const double* transposed,
                    double* out);
  /// Adds share * (row - mean) to the component's first moments and to the row's residual. All are padded
  /// rows.
  void (*add_residuals)(const double* rows, std::size_t columns, const Shares& shares, const double* means,
                        double* firsts, double* residuals);

  template <class T>
  const MatrixRoutines<T>& of() const {
    if constexpr (sizeof(T) == 4) {
      return single;
    } else {
      return twice;
    }
  }
};

/// The table for the same instruction set and vectors.
const MatrixTable& matrix_table_for(const Routines& routines);

}  // namespace mixtide::algorithms::cpu
