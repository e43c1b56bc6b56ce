#pragma once

#include "tallies.hpp"

/// Products of triangular matrices and tiles of rows. A thread holds 4 rows by one band of the result, so a
/// squared length needs nothing of other threads. It reads both operands through the first-level cache, 16
/// bytes at a time: the 16 threads that share a matrix read the same words of it, and adjacent ones of the
/// rows. Shared memory would limit the columns, or need a barrier in every band.
namespace mixtide::gpu::kernels {

template <class Real>
struct alignas(16) Quad {
  Real at[4];
};
inline constexpr int quads_per_tile = tile_size / 4;

MIXTIDE_DEVICE int bands_of(const Rows& rows) { return ceil_div(rows.columns, band_size); }

/// The Slices of a matrix before this band.
MIXTIDE_DEVICE std::size_t band_start(int band) { return cell(band * (band + 1) / 2, band_size, 0); }

/// Where TurnRows puts a tile.
MIXTIDE_DEVICE std::size_t turned_start(const Rows& rows, const RowTile& tile) {
  const int index = tile.block * tiles_per_block(rows) + tile.first % rows.block_rows / tile_size;
  return cell(index, bands_of(rows) * band_size * tile_size, 0);
}

/// One band of factor (z - mean), for this thread's rows of a turned tile.
template <class Real>
MIXTIDE_DEVICE void multiply_band(const Real* turned, const Slice<Real>* mean, const Slice<Real>* factor,
                                  int band, Real (&y)[4][band_size]) {
  const auto* rows = reinterpret_cast<const Quad<Real>*>(turned) + thread_index() % quads_per_tile;
  factor += band_start(band);
  for (int square = 0; square <= band; ++square) {
    const Slice<Real> centre = mean[square];
    MIXTIDE_UNROLL
    for (int d = 0; d < band_size; ++d) {
      const Quad<Real> z = rows[(square * band_size + d) * quads_per_tile];
      const Slice<Real> slice = factor[square * band_size + d];
      MIXTIDE_UNROLL
      for (int i = 0; i < 4; ++i) {
        const Real difference = z.at[i] - centre.at[d];
        MIXTIDE_UNROLL
        for (int n = 0; n < band_size; ++n) y[i][n] = std::fma(slice.at[n], difference, y[i][n]);
      }
    }
  }
}

/// PlainTile for full covariances. Neighbouring components go to different threads, so that few components
/// keep many threads busy.
template <class Real>
class FullTile {
 public:
  static constexpr int span = 4;
  static constexpr int sharers = quads_per_tile;
  static constexpr int residents = sizeof(Real) == 4 ? 2 : 1;
  struct Shared {};

  static MIXTIDE_DEVICE int sharer() { return thread_index() / sharers; }
  static MIXTIDE_DEVICE int row(int i) { return thread_index() % sharers * span + i; }
  static MIXTIDE_DEVICE int component(int j, int of = sharer()) { return j * sharers + of; }

  /// Collective. Components from `end` on score minus infinity.
  template <bool>
  static MIXTIDE_DEVICE void score(Shared& /*shared*/, const Rows& rows, const RowTile& tile,
                                   const FullTable<Real>& table, int first, int end,
                                   Real (&scores)[span][span]) {
    barrier();  // Callers count on one, as PlainTile has.
    MIXTIDE_UNROLL
    for (int j = 0; j < span; ++j) {
      const int k = first + component(j);
      const bool real = k < end && row(0) < tile.count;
      const Quad<Real> squares = real ? squares_of(rows, tile, table, k) : Quad<Real>{};
      MIXTIDE_UNROLL
      for (int i = 0; i < span; ++i) {
        // A product that overflows leaves a NaN.
        scores[i][j] = real && squares.at[i] < infinity ? table.constants[k] - squares.at[i] : -infinity;
      }
    }
  }

 private:
  static MIXTIDE_DEVICE Quad<Real> squares_of(const Rows& rows, const RowTile& tile,
                                              const FullTable<Real>& table, int k) {
    const int bands = bands_of(rows);
    const Real* turned = table.turned + turned_start(rows, tile);
    Quad<Real> squares{};
    for (int band = 0; band < bands; ++band) {
      Real y[span][band_size] = {};
      multiply_band(turned, table.means + cell(k, bands, 0), table.factors + k * band_start(bands), band, y);
      MIXTIDE_UNROLL
      for (int i = 0; i < span; ++i) {
        Real sum = 0;
        MIXTIDE_UNROLL
        for (int n = 0; n < band_size; ++n) sum = std::fma(y[i][n], y[i][n], sum);
        squares.at[i] += sum;
      }
    }
    return squares;
  }
};

template <class Real>
struct Kernel<TurnRows<Real>> : UsualKernel {
  static MIXTIDE_DEVICE void run(const TurnRows<Real>& a, Shared& /*shared*/) {
    const RowTile tile = row_tile(a.rows, grid_index());
    if (tile.count <= 0) return;
    if (a.stage.levels != nullptr && stage_begin(a.stage, tile.block) == a.stage.end) return;
    Real* out = a.out + turned_start(a.rows, tile);
    // A warp takes 4 columns of 8 rows, so that both its loads and its stores fill their sectors.
    const int lane = thread_index() % warp_size;
    const int row = thread_index() / warp_size * 8 + lane % 8;
    for (int column = lane / 8; column < bands_of(a.rows) * band_size; column += 4) {
      const bool real = row < tile.count && column < a.rows.columns;
      out[column * tile_size + row] = real ? value_at<Real>(a.rows, tile.first + row, column) : 0;
    }
  }
};

template <>
struct Kernel<WhitenRows> : UsualKernel {
  static constexpr int residents = 1;

  static MIXTIDE_DEVICE void run(const WhitenRows& a, Shared& /*shared*/) {
    const RowTile tile = row_tile(a.rows, grid_index());
    const int row = FullTile<double>::row(0);
    if (row >= tile.count) return;
    for (int band = FullTile<double>::sharer(); band < bands_of(a.rows); band += threads / quads_per_tile) {
      double y[4][band_size] = {};
      multiply_band(a.turned + turned_start(a.rows, tile), a.centre, a.factor, band, y);
      MIXTIDE_UNROLL
      for (int i = 0; i < 4 * band_size; ++i) {
        const int column = band * band_size + i % band_size;
        if (row + i / band_size < tile.count && column < a.rows.columns)
          a.out[cell(tile.first + row + i / band_size, a.rows.columns, column)] =
              y[i / band_size][i % band_size];
      }
    }
  }
};

}  // namespace mixtide::gpu::kernels
