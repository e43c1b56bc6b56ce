#pragma once

#include "arguments.hpp"
#include "primitives.hpp"

namespace mixtide::gpu::kernels {

/// Specialised for each argument type, with `static void run(const Argument&, Shared&)`.
template <class Argument>
struct Kernel;

/// What a Kernel has unless it says otherwise.
struct UsualKernel {
  static constexpr int threads = usual_threads;
  /// Thread blocks that must fit on a multiprocessor, which caps the registers.
  static constexpr int residents = 2;
  struct Shared {};
};

inline constexpr float infinity = HUGE_VALF;
inline constexpr int no_component = 0x7fffffff;

template <class T>
MIXTIDE_DEVICE T lesser(T a, T b) {
  return b < a ? b : a;
}

MIXTIDE_DEVICE int ceil_div(int count, int size) { return (count + size - 1) / size; }

template <class To, class From>
MIXTIDE_DEVICE To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

MIXTIDE_DEVICE double power_of_two(double x) { return std::exp2(x); }

/// The value of lane (own ^ mask).
template <class T>
MIXTIDE_DEVICE T exchange(T value, int mask) {
  if constexpr (sizeof(T) == 4) {
    return bits_as<T>(exchange_word(bits_as<std::uint32_t>(value), mask));
  } else {
    const auto bits = bits_as<std::uint64_t>(value);
    const std::uint64_t low = exchange_word(static_cast<std::uint32_t>(bits), mask);
    const std::uint64_t high = exchange_word(static_cast<std::uint32_t>(bits >> 32), mask);
    return bits_as<T>(high << 32 | low);
  }
}

/// The sum over each run of `Lanes` lanes, with the same bits in all of them.
template <int Lanes, class T>
MIXTIDE_DEVICE T sum_lanes(T value) {
  MIXTIDE_UNROLL
  for (int mask = 1; mask < Lanes; mask *= 2) value += exchange(value, mask);
  return value;
}

/// In a grid of one thread per item.
MIXTIDE_DEVICE std::size_t item_index() {
  return static_cast<std::size_t>(grid_index()) * usual_threads + thread_index();
}

MIXTIDE_DEVICE std::size_t cell(int row, int columns, int column) {
  return static_cast<std::size_t>(row) * columns + column;
}

template <class Real = double>
MIXTIDE_DEVICE Real value_at(const Rows& rows, int row, int column) {
  const std::size_t at = cell(row, rows.columns, column);
  // The float32 kernels read only what FrameRows wrote.
  if (sizeof(Real) == 8 && rows.wide) return static_cast<Real>(static_cast<const double*>(rows.data)[at]);
  return static_cast<const float*>(rows.data)[at];
}

MIXTIDE_DEVICE double weight_at(const Rows& rows, int row) {
  return rows.weights != nullptr ? rows.weights[row] : 1;
}

MIXTIDE_DEVICE int rows_in_block(const Rows& rows, int block) {
  return lesser(rows.block_rows, rows.count - block * rows.block_rows);
}

MIXTIDE_DEVICE int tiles_per_block(const Rows& rows) { return ceil_div(rows.block_rows, tile_size); }

/// Tiles start afresh in each block, so that no result depends on the batch.
struct RowTile {
  int block;
  int first;  ///< A row of the batch.
  int count;  ///< Not positive beyond the end of the last block.
};

MIXTIDE_DEVICE RowTile row_tile(const Rows& rows, int block, int tile) {
  return {block, block * rows.block_rows + tile * tile_size,
          lesser(tile_size, rows_in_block(rows, block) - tile * tile_size)};
}

MIXTIDE_DEVICE RowTile row_tile(const Rows& rows, int tile) {
  return row_tile(rows, tile / tiles_per_block(rows), tile % tiles_per_block(rows));
}

MIXTIDE_DEVICE double* partials_of(const Partials& partials, int block) {
  return partials.values + block * partials.stride;
}

}  // namespace mixtide::gpu::kernels
