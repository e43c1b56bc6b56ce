#pragma once

#include "full_tile.hpp"

namespace mixtide::gpu::kernels {

/// The position of an entry of a lower triangle whose entries are counted row by row.
struct TrianglePlace {
  int down;
  int across;

  static MIXTIDE_DEVICE TrianglePlace of(int index) {
    int down = 0;
    while (index > down) index -= ++down;
    return {down, index};
  }
};

template <class Real>
struct Factors {
  Real down;
  Real across;
};

/// One thread block's part of the lower triangle of a sum of outer products. The vectors go through shared
/// memory a chunk at a time, and each thread has 4 x 4 of the sums.
template <class Real>
class Patch {
  static constexpr int chunk = 128 / sizeof(Real);
  static constexpr int quads = patch_size / 4;

 public:
  struct Shared {
    Quad<Real> down[chunk][quads];
    Quad<Real> across[chunk][quads];
  };

  /// For vectors of so many entries. The patches of one triangle are neighbours in the grid.
  explicit MIXTIDE_DEVICE Patch(int size) : size_(size) {
    const int side = ceil_div(size, patch_size);
    const int patches = side * (side + 1) / 2;
    job = grid_index() / patches;
    patch_ = TrianglePlace::of(grid_index() % patches);
    // On the diagonal, the first threads take the lower triangle, and the other warps rest.
    mine_ = patch_.across == patch_.down ? TrianglePlace::of(thread_index())
                                         : TrianglePlace{thread_index() / quads, thread_index() % quads};
  }

  /// Collective. `factors(term, down, across)` gives one entry of each of a term's two vectors.
  template <class FactorsOf>
  MIXTIDE_DEVICE void sum(Shared& shared, int terms, FactorsOf factors) {
    for (int first = 0; first < terms; first += chunk) {
      const int count = lesser(+chunk, terms - first);
      if (first > 0) barrier();
      const int d = thread_index() % patch_size;
      const int down = patch_.down * patch_size + d;
      const int across = patch_.across * patch_size + d;
      for (int i = thread_index() / patch_size; i < count; i += usual_threads / patch_size) {
        // Entries beyond the end repeat the last one.
        const Factors<Real> pair = factors(first + i, lesser(down, size_ - 1), lesser(across, size_ - 1));
        shared.down[i][d / 4].at[d % 4] = pair.down;
        shared.across[i][d / 4].at[d % 4] = pair.across;
      }
      barrier();
      if (busy()) add_chunk(shared, count);
    }
  }

  /// Calls `visitor(down, across, sum)` for each of this thread's sums.
  template <class Visitor>
  MIXTIDE_DEVICE void visit(Visitor visitor) const {
    if (!busy()) return;
    MIXTIDE_UNROLL
    for (int i = 0; i < 16; ++i) {
      const int down = patch_.down * patch_size + 4 * mine_.down + i / 4;
      const int across = patch_.across * patch_size + 4 * mine_.across + i % 4;
      if (down < size_ && across <= down) visitor(down, across, totals_[i / 4][i % 4]);
    }
  }

  int job;  ///< Which triangle of the grid's.

 private:
  MIXTIDE_DEVICE bool busy() const {
    return mine_.down < quads && patch_.down * patch_size + 4 * mine_.down < size_;
  }

  /// Summing by chunks keeps the rounding error small.
  MIXTIDE_DEVICE void add_chunk(const Shared& shared, int count) {
    Real sums[4][4] = {};
    for (int term = 0; term < count; ++term) {
      const Quad<Real> down = shared.down[term][mine_.down];
      const Quad<Real> across = shared.across[term][mine_.across];
      MIXTIDE_UNROLL
      for (int i = 0; i < 16; ++i)
        sums[i / 4][i % 4] = std::fma(down.at[i / 4], across.at[i % 4], sums[i / 4][i % 4]);
    }
    MIXTIDE_UNROLL
    for (int i = 0; i < 16; ++i) totals_[i / 4][i % 4] += sums[i / 4][i % 4];
  }

  int size_;
  TrianglePlace patch_;
  TrianglePlace mine_;  ///< In quads, within the patch.
  Real totals_[4][4] = {};
};

}  // namespace mixtide::gpu::kernels
