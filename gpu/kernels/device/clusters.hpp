#pragma once

#include "operands.hpp"
#include "plain_tile.hpp"
#include "tallies.hpp"

/// k-means for any card and shape: a quick search, a float64 check of it, and sums over rows sorted by
/// cluster.
namespace mixtide::gpu::kernels {

template <class Real>
struct Kernel<PlainNearest<Real>> : UsualKernel {
  using Tile = PlainTile<Real>;
  static constexpr int residents = 8 / sizeof(Real);
  struct Shared {
    typename Tile::Shared tile;
    Podium<Real> found[Tile::sharers][tile_size];
  };

  static MIXTIDE_DEVICE void run(const PlainNearest<Real>& a, Shared& shared) {
    const RowTile tile = row_tile(a.rows, grid_index());
    if (tile.count <= 0 || (a.wanted_tiles != nullptr && a.wanted_tiles[grid_index()] == 0)) return;

    Podium<Real> found[Tile::span];
    MIXTIDE_UNROLL
    for (int i = 0; i < Tile::span; ++i) found[i] = Podium<Real>::none();
    for (int first = 0; first < a.centres; first += tile_size) {
      Real scores[Tile::span][Tile::span];
      Tile::template score<false>(shared.tile, a.rows, tile, a.table, first, a.centres, scores);
      MIXTIDE_UNROLL
      for (int i = 0; i < Tile::span; ++i) {
        MIXTIDE_UNROLL
        for (int j = 0; j < Tile::span; ++j) found[i].see(scores[i][j], first + Tile::component(j));
      }
    }
    MIXTIDE_UNROLL
    for (int i = 0; i < Tile::span; ++i) shared.found[Tile::sharer()][Tile::row(i)] = found[i];
    barrier();
    const int row = thread_index();
    if (row >= tile.count) return;
    Podium<Real> all = shared.found[0][row];
    for (int other = 1; other < Tile::sharers; ++other) all.merge(shared.found[other][row]);
    a.nearest.assignments[tile.first + row] = all.index;
    a.nearest.squares[tile.first + row] = sizeof(Real) == 8 ? 0 - all.best : all.best - all.second;
  }
};

template <>
struct Kernel<SettleNearest> : UsualKernel {
  static constexpr int lanes = threads / tile_size;  ///< That share a distance.
  static constexpr int warps = threads / warp_size;
  /// With more rows in doubt, scoring the whole tile is quicker than searching for each.
  static constexpr int most_searches = 4;
  struct Shared {
    int doubted[tile_size];
    Podium<double> found[most_searches][warps];
  };

  static MIXTIDE_DEVICE double square_to(const Rows& rows, int row, const double* point) {
    double square = 0;
    for (int column = thread_index() % lanes; column < rows.columns; column += lanes) {
      const double difference = value_at(rows, row, column) - point[column];
      square = std::fma(difference, difference, square);
    }
    return sum_lanes<lanes>(square);
  }

  static MIXTIDE_DEVICE bool is_sure(const Doubt& doubt, double lead, double norm, double distance) {
    const double reach = norm + distance;
    return reach < doubt.range &&
           lead > reach * (doubt.by_norm * norm + doubt.by_distance * distance) + doubt.floor * (reach + 1);
  }

  static MIXTIDE_DEVICE void search(const SettleNearest& a, int row, Podium<double> (&by_warp)[warps]) {
    auto found = Podium<double>::none();
    for (int first = 0; first < a.count; first += tile_size) {
      const int centre = lesser(first + thread_index() / lanes, a.count - 1);
      found.see(-square_to(a.rows, row, a.centres + cell(centre, a.rows.columns, 0)), centre);
    }
    for (int mask = lanes; mask < warp_size; mask *= 2) found.merge(found.of_lane(mask));
    if (thread_index() % warp_size == 0) by_warp[thread_index() / warp_size] = found;
    barrier();
    if (thread_index() > 0) return;
    for (int warp = 1; warp < warps; ++warp) found.merge(by_warp[warp]);
    a.nearest.assignments[row] = found.index;
    a.nearest.squares[row] = 0 - found.best;
  }

  static MIXTIDE_DEVICE void run(const SettleNearest& a, Shared& shared) {
    const RowTile tile = row_tile(a.rows, grid_index());
    if (tile.count <= 0) return;
    const int mine = thread_index() / lanes;
    const int row = tile.first + lesser(mine, tile.count - 1);
    const double square =
        square_to(a.rows, row, a.centres + cell(a.nearest.assignments[row], a.rows.columns, 0));
    const double norm_square = square_to(a.rows, row, a.frame.centre);
    if (thread_index() % lanes == 0) {
      const double scale = a.frame.scale[0];
      shared.doubted[mine] =
          mine < tile.count && !is_sure(a.doubt, a.nearest.squares[row], std::sqrt(norm_square) * scale,
                                        std::sqrt(square) * scale);
      if (mine < tile.count) a.nearest.squares[row] = square;
    }
    barrier();
    const int lane = thread_index() % warp_size;
    const std::uint32_t doubted[2] = {ballot(shared.doubted[lane] != 0),
                                      ballot(shared.doubted[warp_size + lane] != 0)};
    int count = count_bits(doubted[0]) + count_bits(doubted[1]);
    if (thread_index() == 0) a.wanted_tiles[grid_index()] = count > most_searches ? 1 : 0;
    if (count > most_searches) return;
    MIXTIDE_UNROLL
    for (int half = 0; half < 2; ++half) {
      for (std::uint32_t left = doubted[half]; left != 0; left &= left - 1) {
        search(a, tile.first + half * warp_size + lowest_bit(left), shared.found[--count]);
      }
    }
  }
};

template <>
struct Kernel<GroupRows> : UsualKernel {
  struct Shared {
    std::uint64_t keys[largest_block];  ///< The cluster above the row.
  };

  /// A bitonic sort; `size` is a power of two.
  static MIXTIDE_DEVICE void sort(std::uint64_t* keys, int size) {
    for (int run = 2; run <= size; run *= 2) {
      for (int gap = run / 2; gap > 0; gap /= 2) {
        for (int pair = thread_index(); pair < size / 2; pair += threads) {
          const int low = 2 * pair - (pair & (gap - 1));
          const std::uint64_t first = keys[low];
          const std::uint64_t second = keys[low + gap];
          if ((first > second) == ((low & run) == 0)) {
            keys[low] = second;
            keys[low + gap] = first;
          }
        }
        barrier();
      }
    }
  }

  static MIXTIDE_DEVICE void run(const GroupRows& a, Shared& shared) {
    const int block = grid_index();
    const int first_row = block * a.rows.block_rows;
    const int count = rows_in_block(a.rows, block);
    int* slots = a.groups.slots + cell(block, a.groups.clusters, 0);
    Segment* segments = a.groups.segments + cell(block, a.groups.capacity, 0);
    int size = 1;
    while (size < count) size *= 2;

    for (int i = thread_index(); i < a.groups.clusters; i += threads) slots[i] = -1;
    for (int i = thread_index(); i < a.groups.capacity; i += threads) segments[i] = {0, 0, 0};
    for (int i = thread_index(); i < size; i += threads) {
      const std::uint64_t cluster = i < count ? a.assignments[first_row + i] : no_component;
      shared.keys[i] = cluster << 32 | i;
    }
    barrier();
    sort(shared.keys, size);

    for (int i = thread_index(); i < count; i += threads) {
      const std::uint64_t cluster = shared.keys[i] >> 32;
      a.groups.order[first_row + i] = static_cast<std::uint16_t>(shared.keys[i]);
      if (i > 0 && shared.keys[i - 1] >> 32 == cluster) continue;
      int end = i + 1;
      for (int beyond = count; end < beyond;) {
        const int middle = (end + beyond) / 2;
        if (shared.keys[middle] >> 32 == cluster) {
          end = middle + 1;
        } else {
          beyond = middle;
        }
      }
      const int slot = a.groups.clusters == a.groups.capacity ? static_cast<int>(cluster) : i;
      slots[cluster] = slot;
      segments[slot] = {static_cast<int>(cluster), static_cast<std::uint16_t>(i),
                        static_cast<std::uint16_t>(end)};
    }
  }
};

template <>
struct Kernel<ClusterSums> : UsualKernel {
  static MIXTIDE_DEVICE double weight_of(const ClusterSums& a, const Segment& segment, int first_row) {
    if (a.rows.weights == nullptr) return segment.end - segment.begin;
    double total = 0;
    for (int i = segment.begin; i < segment.end; ++i)
      total += a.rows.weights[first_row + a.groups.order[first_row + i]];
    return total;
  }

  static MIXTIDE_DEVICE void run(const ClusterSums& a, Shared& /*shared*/) {
    const int columns = a.rows.columns;
    const int width = a.orders > 0 ? columns : 1;
    const int strips = ceil_div(a.groups.capacity * width, threads);
    const int block = grid_index() / strips;
    const int item = grid_index() % strips * threads + thread_index();
    const int slot = item / width;
    const int column = item % width;
    if (slot >= a.groups.capacity) return;
    const Segment segment = a.groups.segments[cell(block, a.groups.capacity, slot)];
    if (segment.begin == segment.end) return;

    double* sums = partials_of(a.partials, block) + cell(slot, 1 + a.orders * columns, 1);
    const int first_row = block * a.rows.block_rows;
    if (column == 0) sums[0] = weight_of(a, segment, first_row);
    if (a.orders == 0) return;
    const double centre = a.centres[cell(segment.cluster, columns, column)];
    double first = 0;
    double second = 0;
    for (int i = segment.begin; i < segment.end; ++i) {
      const int row = first_row + a.groups.order[first_row + i];
      const double difference = value_at(a.rows, row, column) - centre;
      const double weighted = a.rows.weights != nullptr ? a.rows.weights[row] * difference : difference;
      first += weighted;
      second = std::fma(weighted, difference, second);
    }
    sums[1 + column] = first;
    if (a.orders > 1) sums[1 + columns + column] = second;
  }
};

}  // namespace mixtide::gpu::kernels
