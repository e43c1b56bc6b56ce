#pragma once

#include "common.hpp"

namespace mixtide::gpu::kernels {

/// Scores 64 rows against 64 components without matrix instructions, as sums of squared differences. A thread
/// has 4 x 4 of the pairs. A warp has 8 components, so that a tile with few of them costs little.
template <class Real>
class PlainTile {
  static constexpr int chunk = 128 / sizeof(Real);  // Columns in shared memory at a time.

 public:
  static constexpr int span = 4;
  /// Threads that share a row.
  static constexpr int sharers = tile_size / span;
  static constexpr int residents = 8 / sizeof(Real);

  struct alignas(16) Four {
    Real at[span];
  };
  /// By column, padded against bank conflicts.
  struct Shared {
    Four rows[chunk][sharers + 1];
    Four shifts[chunk][sharers + 1];
    Four gains[chunk][sharers + 1];
  };

  static MIXTIDE_DEVICE int sharer() { return thread_index() / sharers; }
  /// This thread's rows and components, within the tile.
  static MIXTIDE_DEVICE int row(int i) { return thread_index() % sharers * span + i; }
  static MIXTIDE_DEVICE int component(int j, int of = sharer()) { return of * span + j; }

  /// Collective. Components from `end` on score minus infinity.
  template <bool Gains>
  static MIXTIDE_DEVICE void score(Shared& shared, const Rows& rows, const RowTile& tile,
                                   const Table<Real>& table, int first, int end, Real (&scores)[span][span]) {
    Real squares[span][span] = {};
    for (int column = 0; column < rows.columns; column += chunk) {
      barrier();
      load<Gains>(shared, rows, tile, table, first, end, column);
      barrier();
      if (first + component(0) < end) add_chunk<Gains>(shared, lesser(chunk, rows.columns - column), squares);
    }
    MIXTIDE_UNROLL
    for (int j = 0; j < span; ++j) {
      const Real constant = first + component(j) < end ? table.constants[first + component(j)] : -infinity;
      MIXTIDE_UNROLL
      for (int i = 0; i < span; ++i) scores[i][j] = constant - squares[i][j];
    }
  }

 private:
  /// In float32 one fused operation takes the difference and scales it; the guards allow for its error.
  static constexpr bool fused = sizeof(Real) == 4;

  template <bool Gains>
  static MIXTIDE_DEVICE void load(Shared& shared, const Rows& rows, const RowTile& tile,
                                  const Table<Real>& table, int first, int end, int first_column) {
    const int d = thread_index() % chunk;
    const int column = first_column + d;
    if (column >= rows.columns) return;
    constexpr int step = usual_threads / chunk;
    MIXTIDE_UNROLL
    for (int pass = 0; pass < tile_size / step; ++pass) {
      const int item = pass * step + thread_index() / chunk;
      // Items beyond the end repeat the last one.
      const std::size_t at = cell(lesser(first + item, end - 1), rows.columns, column);
      const Real gain = Gains ? table.gains[at] : 1;
      shared.rows[d][item / span].at[item % span] =
          value_at<Real>(rows, tile.first + lesser(item, tile.count - 1), column);
      shared.shifts[d][item / span].at[item % span] = -table.means[at] * (fused ? gain : 1);
      if (Gains) shared.gains[d][item / span].at[item % span] = gain;
    }
  }

  /// Summing by chunks keeps the rounding error small for thousands of columns.
  template <bool Gains>
  static MIXTIDE_DEVICE void add_chunk(const Shared& shared, int columns, Real (&squares)[span][span]) {
    const int mine = thread_index() % sharers;
    const int theirs = sharer();
    Real sums[span][span] = {};
    for (int d = 0; d < columns; ++d) {
      const Four z = shared.rows[d][mine];
      const Four shift = shared.shifts[d][theirs];
      const Four gain = Gains ? shared.gains[d][theirs] : Four{};
      MIXTIDE_UNROLL
      for (int i = 0; i < span; ++i) {
        MIXTIDE_UNROLL
        for (int j = 0; j < span; ++j) {
          const Real t = !Gains  ? z.at[i] + shift.at[j]
                         : fused ? std::fma(z.at[i], gain.at[j], shift.at[j])
                                 : (z.at[i] + shift.at[j]) * gain.at[j];
          sums[i][j] = std::fma(t, t, sums[i][j]);
        }
      }
    }
    MIXTIDE_UNROLL
    for (int i = 0; i < span * span; ++i) squares[i / span][i % span] += sums[i / span][i % span];
  }
};

}  // namespace mixtide::gpu::kernels
