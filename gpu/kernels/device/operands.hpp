#pragma once

#include "common.hpp"

/// Kernels that bring rows into the model's frame, and find the blocks that are out of range there.
namespace mixtide::gpu::kernels {

MIXTIDE_DEVICE double framed_value(const Rows& rows, const FrameView& frame, int row, int column) {
  return (value_at(rows, row, column) - frame.centre[column]) * frame.scale[column];
}

/// Two values as the sums of their high and low float16 parts.
MIXTIDE_DEVICE void split_pair(float first, float second, std::uint32_t& high, std::uint32_t& low) {
  high = pack_halves(first, second);
  low = pack_halves(first - unpack_half(high, 0), second - unpack_half(high, 1));
}

template <>
struct Kernel<ResetLevels> : UsualKernel {
  static MIXTIDE_DEVICE void run(const ResetLevels& a, Shared& /*shared*/) {
    if (item_index() < static_cast<std::size_t>(a.blocks)) a.levels[item_index()] = a.level;
  }
};

template <>
struct Kernel<FrameRows> : UsualKernel {
  static MIXTIDE_DEVICE void run(const FrameRows& a, Shared& /*shared*/) {
    const RowTile tile = row_tile(a.rows, grid_index());
    // Other thread blocks may raise the level meanwhile, but only if they passed this test.
    if (a.levels != nullptr && a.levels[tile.block] < a.lowest) return;
    const int columns = a.rows.columns;
    bool beyond = false;
    for (int i = thread_index(); i < tile.count * columns; i += threads) {
      const double z = framed_value(a.rows, a.frame, tile.first + i / columns, i % columns);
      const bool within = std::fabs(z) <= single_range;
      a.out[cell(tile.first, columns, i)] = within ? static_cast<float>(z) : 0;
      beyond |= !within;
    }
    if (beyond && a.levels != nullptr) atomic_max(a.levels + tile.block, double_level);
  }
};

template <int Steps>
struct Kernel<SplitRows<Steps>> : UsualKernel {
  /// The 64 features from 8 * `octet` on.
  template <bool Squares>
  static MIXTIDE_DEVICE void split(const SplitRows<Steps>& a, const RowTile& tile, int octet) {
    constexpr int octets = Squares ? 4 : 8;  // Of columns.
    const int warp = thread_index() / warp_size;
    const int lane = thread_index() % warp_size;
    const int row = thread_index() / 4;
    const int first_column = grid_index() % a.chunks * 16 * Steps + octets * octet + lane % 4 * 2;

    float z[octets][2];
    bool beyond = false;
    MIXTIDE_UNROLL
    for (int i = 0; i < 2 * octets; ++i) {
      const int column = first_column + i / 2 * 8 + i % 2;
      const bool real = row < tile.count && column < a.rows.columns;
      // Loads that need no branch are all in flight at once.
      const double value = framed_value(a.rows, a.frame, tile.first + (real ? row : 0), real ? column : 0);
      const bool within = std::fabs(value) <= (Squares ? squared_split_range : split_range);
      z[i / 2][i % 2] = real && within ? static_cast<float>(value) : 0;
      beyond |= !within;
    }
    auto& parts = a.out[grid_index()].parts;
    MIXTIDE_UNROLL
    for (int f = 0; f < 8; ++f) {
      const float(&pair)[2] = z[Squares ? f / 2 : f];
      const bool square = Squares && f % 2 == 1;
      split_pair(square ? pair[0] * pair[0] : pair[0], square ? pair[1] * pair[1] : pair[1],
                 parts[0][octet + f][warp][lane], parts[1][octet + f][warp][lane]);
    }
    if (Squares && beyond) atomic_max(a.levels + tile.block, single_level);
  }

  static MIXTIDE_DEVICE void run(const SplitRows<Steps>& a, Shared& /*shared*/) {
    const RowTile tile = row_tile(a.rows, grid_index() / a.chunks);
    if (tile.count <= 0) return;
    for (int octet = 0; octet < 2 * Steps; octet += 8) {
      a.levels != nullptr ? split<true>(a, tile, octet) : split<false>(a, tile, octet);
    }
  }
};

}  // namespace mixtide::gpu::kernels
