#pragma once

#include "common.hpp"

/// Products of SplitTiles on tensor cores. A warpgroup (four warps) holds one tile in registers, 16 items to
/// a warp, and multiplies it by tiles that stream through shared memory. mma.sync and wgmma lay out their
/// registers alike, so the tiers differ only in multiply().
namespace mixtide::gpu::kernels {

inline constexpr int group_threads = 4 * warp_size;

MIXTIDE_DEVICE int group_index() { return thread_index() / group_threads; }

/// A thread's part of a 64 x 64 product: element [n][2 h + j] is in row held_item(h), column streamed_item(n,
/// j).
using Product = float[8][4];

MIXTIDE_DEVICE int held_item(int h) {
  return thread_index() % group_threads / warp_size * 16 + h * 8 + thread_index() % warp_size / 4;
}
MIXTIDE_DEVICE int streamed_item(int n, int j) { return n * 8 + thread_index() % 4 * 2 + j; }

struct alignas(8) FloatPair {
  float at[2];
};

/// The values for streamed_item(n, 0 and 1), in one load.
MIXTIDE_DEVICE FloatPair streamed_pair(const float (&values)[tile_size], int n) {
  return *reinterpret_cast<const FloatPair*>(values + streamed_item(n, 0));
}

/// A thread's part of the left operand.
template <int Steps>
struct Fragments {
  std::uint32_t parts[2][Steps][4];

  MIXTIDE_DEVICE void load(const SplitTile<Steps>& tile) {
    const int warp = thread_index() % group_threads / warp_size;
    MIXTIDE_UNROLL
    for (int step = 0; step < Steps; ++step) {
      MIXTIDE_UNROLL
      for (int i = 0; i < 8; ++i) {
        parts[i / 4][step][i % 4] =
            tile.parts[i / 4][2 * step + i % 4 / 2][2 * warp + i % 2][thread_index() % warp_size];
      }
    }
  }
};

enum class Form {
  rows_held,        ///< Items x items, over the features.
  components_held,  ///< Its transpose, with the terms in the same order and hence the same bits.
  moments           ///< Held items x 64 features, over the streamed items.
};

/// c = high x high + high x low + low x high. Tensor cores round toward zero, so every product starts from
/// zero, and the small terms are summed before they meet the large. `octet` is the first feature / 8.
template <Tier tier, Form form, int Depth, int Steps>
MIXTIDE_DEVICE void multiply(Product& c, const Fragments<Depth>& a, const SplitTile<Steps>& b,
                             int octet = 0) {
  constexpr bool transposed = form == Form::moments;
  constexpr int first = form == Form::rows_held ? 1 : 0;  // The part of `a` in the first small term.
  // In bytes, within b.parts.
  constexpr int part_stride = sizeof b.parts[0];
  constexpr int k_stride = transposed ? sizeof b.parts[0][0][0] : sizeof b.parts[0][0];
  constexpr int n_stride = transposed ? sizeof b.parts[0][0] : sizeof b.parts[0][0][0];
  const auto* origin = reinterpret_cast<const char*>(b.parts[0][octet]);

  if constexpr (tier == Tier::wgmma) {
    begin_group_products();
    start_group_product<transposed, false>(c, a.parts[first][0], origin, (1 - first) * part_stride);
    MIXTIDE_UNROLL
    for (int i = 1; i < 3 * Depth; ++i) {
      const int step = i % Depth;
      const int a_part = i < Depth ? first : i < 2 * Depth ? 1 - first : 0;
      const int b_part = i < 2 * Depth ? 1 - a_part : 0;
      start_group_product<transposed, true>(c, a.parts[a_part][step], origin,
                                            b_part * part_stride + 2 * step * k_stride);
    }
    finish_group_products(c);
  } else {
    const int lane = thread_index() % warp_size;
    origin += lane / 16 * part_stride + lane / 8 % 2 * k_stride + lane % 8 * 16;
    // Independent chains hide the instruction's latency, as far as there are registers for them.
    constexpr int together = form == Form::rows_held ? 4 : 1;
    MIXTIDE_UNROLL
    for (int n = 0; n < 8; n += together) {
      float small[together][4] = {};
      float large[together][4] = {};
      MIXTIDE_UNROLL
      for (int step = 0; step < Depth; ++step) {
        MIXTIDE_UNROLL
        for (int i = 0; i < together; ++i) {
          std::uint32_t words[4];  // High, then low.
          load_matrices<transposed>(words, origin + 2 * step * k_stride + (n + i) * n_stride);
          warp_product(small[i], a.parts[first][step], words[2 - 2 * first], words[3 - 2 * first]);
          warp_product(large[i], a.parts[0][step], words[0], words[1]);
          warp_product(small[i], a.parts[1 - first][step], words[2 * first], words[2 * first + 1]);
        }
      }
      MIXTIDE_UNROLL
      for (int i = 0; i < 4 * together; ++i) c[n + i / 4][i % 4] = large[i / 4][i % 4] + small[i / 4][i % 4];
    }
  }
}

/// A source for TileStream: tiles that follow one another.
template <int Steps, int Groups>
struct WholeTiles {
  const SplitTile<Steps>* tiles;

  MIXTIDE_DEVICE void copy(SplitTile<Steps>& tile, int index, int /*count*/) const {
    constexpr int size = sizeof tile;
    constexpr int stride = 16 * Groups * group_threads;
    const int mine = 16 * thread_index();
    auto* to = reinterpret_cast<char*>(&tile) + mine;
    const auto* from = reinterpret_cast<const char*>(tiles + index) + mine;
    MIXTIDE_UNROLL
    for (int at = 0; at < size; at += stride) {
      if (at + stride <= size || at + mine < size) start_copy(to + at, from + at);
    }
  }
};

/// Brings `count` tiles through shared memory, two ahead of their use. Every thread calls open(i),
/// multiplies, and calls relax(i), for each tile in turn. With wgmma, odd warpgroups meet the others in
/// relax() rather than in open(), half a turn out of step, so that some use the tensor cores while the rest
/// take exponentials.
template <Tier tier, int Steps, class Source>
class TileStream {
  static constexpr bool staggered = tier == Tier::wgmma;
  static constexpr int stages = staggered ? 4 : 3;

 public:
  struct Shared {
    SplitTile<Steps> tiles[stages];
  };

  MIXTIDE_DEVICE TileStream(Shared& shared, const Source& source, int count)
      : shared_(shared), source_(source), count_(count) {
    fetch(0);
    fetch(1);
  }

  /// The tile stays valid until the next call.
  MIXTIDE_DEVICE const SplitTile<Steps>& open(int index) {
    if (!late() || index == 0) advance(index);
    return shared_.tiles[index % stages];
  }

  MIXTIDE_DEVICE void relax(int index) {
    if (late() && index + 1 < count_) advance(index + 1);
  }

 private:
  static MIXTIDE_DEVICE bool late() { return staggered && group_index() % 2 == 1; }

  MIXTIDE_DEVICE void fetch(int index) {
    if (index < count_) source_.copy(shared_.tiles[index % stages], index, count_);
    commit_copies();
  }

  MIXTIDE_DEVICE void advance(int index) {
    await_earlier_copies();
    if constexpr (tier == Tier::wgmma) publish_copies();
    barrier();
    fetch(index + 2);
  }

  Shared& shared_;
  Source source_;
  int count_;
};

template <Tier tier, int Steps, int Groups, class Source = WholeTiles<Steps, Groups>>
struct TensorKernel {
  using Stream = TileStream<tier, Steps, Source>;
  using Shared = typename Stream::Shared;
  static constexpr int threads = Groups * group_threads;
  static constexpr int residents = 1;
};

/// The tile that a warpgroup holds, where each block has thread blocks for `most` tiles. A warpgroup beyond
/// the last tile repeats it and writes nothing, since it must still copy and meet the barriers.
struct HeldTile {
  int block;
  int first;  ///< Of the thread block.
  int wanted;

  template <int Groups>
  static MIXTIDE_DEVICE HeldTile among(int most) {
    const int strips = ceil_div(most, Groups);
    const int first = grid_index() % strips * Groups;
    return {grid_index() / strips, first, first + group_index()};
  }
  MIXTIDE_DEVICE int within(int tiles) const { return lesser(wanted, tiles - 1); }
};

/// Over the four lanes that share a held item.
template <class Tally>
MIXTIDE_DEVICE void merge_lanes(Tally& tally) {
  tally.merge(tally.of_lane(1));
  tally.merge(tally.of_lane(2));
}

}  // namespace mixtide::gpu::kernels
