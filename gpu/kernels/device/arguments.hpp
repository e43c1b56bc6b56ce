#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <mixtide/gpu/launch.hpp>

/// Each kernel is named by the type of its one argument. The host fills these in; the other headers of this
/// folder hold the kernels' code. A "block" is always a block of rows, never one of threads.
namespace mixtide::gpu::kernels {

/// Rows or components that are scored together.
inline constexpr int tile_size = 64;
inline constexpr int largest_block = 4096;
/// Threads per thread block, for all kernels but the tensor-core ones.
inline constexpr int usual_threads = 256;

/// A batch: dense, row-major.
struct Rows {
  const void* data;
  bool wide;  ///< float64 rather than float32.
  int count;
  int columns;
  int block_rows;
};

/// z = (x - centre) * scale, by column.
struct FrameView {
  const double* centre;
  const double* scale;
};

/// Every block's float64 sums, `stride` apart, each in the order of algorithms::SumLayout.
struct Partials {
  double* values;
  std::size_t stride;
};

// Exact sums

/// See AccumulatorLayout. A peak is the top place less the lowest possible one, and digit j of sum i is
/// totals[j * sums + i].
struct Accumulator {
  std::uint64_t* peaks;
  std::int64_t* totals;
  std::size_t sums;
};
inline constexpr int lowest_place = -29;
inline constexpr int digits = 3;
/// The peak of a sum that met a term which is not finite, or too large.
inline constexpr std::uint64_t spoilt_peak = 255;

/// Adds the partials to the accumulator. One thread per sum.
struct Fold {
  Partials partials;
  int blocks;
  Accumulator accumulator;
  const int*
      slots;  ///< Blocks x clusters: where a cluster's sums lie, or -1. Null if each has its own place.
  int clusters;
  int cluster_stride;
};

/// Program::align(). One thread per peak.
struct Align {
  Accumulator accumulator;
  const std::uint64_t* agreed;
  std::size_t peaks;
};

/// Count and moments about `origin`. One thread block per block and 32 columns.
struct ColumnSums {
  Rows rows;
  const double* origin;
  Partials partials;
  std::uint64_t* extremes;  ///< Keys that rise with the value: of each column's maximum, then of -minimum.
};

// Operands

/// The arithmetic that a block's rows, or a component, can bear. A pair is scored at the higher of the two.
enum Level : int { split_level, single_level, double_level };

/// One thread per block.
struct ResetLevels {
  int* levels;
  int blocks;
  Level level;
};

/// The largest |z| that float32 kernels take, and that tensor cores take with and without its square.
inline constexpr double single_range = 0x1p30;
inline constexpr double squared_split_range = 255;
inline constexpr double split_range = 65'000;

/// Writes the rows in the frame as float32, and 0 for values out of range. One thread block per tile.
struct FrameRows {
  Rows rows;
  FrameView frame;
  float* out;
  int* levels;   ///< Raised for blocks out of range. May be null.
  Level lowest;  ///< Blocks below this level are left out.
};

/// 64 items (rows or components) by 16 * Steps features, each the sum of a high and a low float16. They lie
/// in 8 x 8 matrices of 128 bytes, an item to a row, which all matrix instructions read without bank
/// conflicts. A mixture's features are 8 columns, their 8 squares, the next 8 columns, and so on.
template <int Steps>
struct alignas(16) SplitTile {
  std::uint32_t parts[2][2 * Steps][8][32];  ///< High or low; features / 8; items / 8; pairs of features.
  float first[tile_size];                    ///< A component's constant, or a row's best score.
  float second[tile_size];                   ///< What lifts a row's scores to scaled posteriors.
};

/// Writes the rows in the frame as SplitTiles, with 0 for values out of range. Features beyond one tile's go
/// to further "chunks", which follow it. One thread block per tile and chunk.
template <int Steps>
struct SplitRows {
  Rows rows;
  FrameView frame;
  SplitTile<Steps>* out;
  int chunks;
  int* levels;  ///< For a mixture, raised for blocks out of range; null for k-means, which has no squares.
};

/// Components for the plain kernels: score = constant - sum ((z - mean) * gain)^2.
template <class Real>
struct Table {
  const Real* means;
  const Real* gains;  ///< Null for k-means.
  const Real* constants;
};

// Mixtures. Scores are base-2 logarithms, and components are ordered by their level.

/// The components that one level scores: from `begin` in blocks of a lower level, from 0 in blocks of its
/// own.
struct Stage {
  const int* levels;
  Level level;
  int begin;
  int end;
  const int* components;  ///< The model's index of each.
  double offset;          ///< To add to the stage's scores.
};

/// By row, over the stages so far. The log-likelihood is best + excess.
struct RowState {
  double* best;
  double* excess;
  std::int32_t* assignments;  ///< May be null.
};

/// Posteriors under 2^this are dropped, except in float64.
inline constexpr float least_posterior_power = -26;
/// Tensor cores take posteriors and mixture parameters times 2^these, to keep their low parts from underflow.
inline constexpr float posterior_power = 14;
inline constexpr int parameter_power = 5;

/// One thread block per tile of rows.
template <class Real>
struct PlainScores {
  Rows rows;
  Table<Real> table;
  Stage stage;
  RowState state;
};

/// One thread block per block and tile of components.
template <class Real>
struct PlainMoments {
  Rows rows;
  Table<Real> table;
  Stage stage;
  RowState state;
  const double* units;  ///< By column: the data's units per unit of `rows`. Null for 1.
  Partials partials;
};

/// Keeps each row's best components in a heap. The float64 one runs last, and sorts it. One thread block per
/// tile of rows.
template <class Real>
struct TopPosteriors {
  Rows rows;
  Table<Real> table;
  Stage stage;
  RowState state;
  int wanted;
  float* posteriors;
  std::int32_t* components;
};

/// Sums each block's scores, (best + excess) * unit. One thread block per block.
struct TotalScores {
  Rows rows;
  RowState state;  ///< `excess` may be null.
  double unit;
  Partials partials;
  double* scores;  ///< By row. May be null.
};

/// Warpgroups in a thread block that sweeps over components. Each holds one tile of rows.
constexpr int groups_for(Tier tier, bool few_registers) {
  return tier == Tier::wgmma && few_registers ? 4 : 2;
}

/// One thread block per block and `groups` tiles of rows.
template <Tier tier, int Steps>
struct TensorScores {
  static constexpr int groups = groups_for(tier, true);
  Rows rows;
  const SplitTile<Steps>* row_tiles;
  const SplitTile<Steps>* component_tiles;
  Stage stage;
  RowState state;
  float*
      summits;  ///< Blocks x tiles of components x block_rows: a row's best score in the tile. May be null.
};

/// Tiles of components whose moments one thread block takes.
inline constexpr int team_tiles = 2;

/// 64 of the rows that give a team weight. The last tile of a list is padded with rows that give none.
struct alignas(16) LiveTile {
  float first[tile_size];  ///< This and the next: as in SplitTile.
  float second[tile_size];
  std::uint16_t rows[tile_size];  ///< Within the block.
};

/// By block, then team.
struct LiveLists {
  LiveTile* tiles;  ///< Each list has room for a whole block.
  int* lengths;     ///< In tiles.
};

/// One thread block per block and team.
struct ListLiveRows {
  Rows rows;
  Stage stage;
  RowState state;
  const float* summits;
  LiveLists lists;
};

/// One thread block per block and team.
template <Tier tier, int Steps>
struct TensorMoments {
  Rows rows;
  LiveLists lists;
  const SplitTile<Steps>* row_tiles;
  const SplitTile<Steps>* component_tiles;
  Stage stage;
  const double* means;  ///< In the data's units, like `centre`.
  const double* centre;
  const double* units;
  Partials partials;
};

// k-means

/// By row: the nearest centre found, and a squared distance: to it in float64, else how much farther the
/// runner-up is.
struct Nearest {
  std::int32_t* assignments;
  double* squares;
};

/// One thread block per tile of rows.
template <class Real>
struct PlainNearest {
  Rows rows;
  Table<Real> table;
  int centres;
  const int* wanted_tiles;  ///< Null for all.
  Nearest nearest;
};

/// One thread block per block and `groups` tiles of rows.
template <Tier tier, int Steps, bool Chunked>
struct TensorNearest {
  static constexpr int groups = groups_for(tier, !Chunked);
  Rows rows;
  const SplitTile<Steps>* row_tiles;
  const SplitTile<Steps>* centre_tiles;
  int centres;
  int chunks;
  Nearest nearest;
};

/// A bound on the error in a difference of squared distances. In the frame, let a row lie `norm` from the
/// origin and `distance` from its centre, so that no nearer centre lies beyond reach = norm + distance. The
/// bound is reach * (by_norm * norm + by_distance * distance) + floor * (reach + 1), while reach < range.
struct Doubt {
  double by_norm;
  double by_distance;
  double floor;
  double range;
};

/// Takes each row's distance in float64, and searches again for the rows whose centre is in doubt. A tile
/// with many of them is left to PlainNearest<double>. One thread block per tile of rows.
struct SettleNearest {
  Rows rows;
  FrameView frame;
  const double* centres;
  int count;
  Doubt doubt;
  Nearest nearest;
  int* wanted_tiles;
};

/// A cluster's rows in one block: positions in the block's order.
struct Segment {
  int cluster;
  std::uint16_t begin;
  std::uint16_t end;
};

/// Each block's rows, sorted by cluster.
struct Groups {
  std::uint16_t* order;  ///< Blocks x block_rows.
  Segment* segments;     ///< Blocks x capacity; empty where unused.
  int* slots;            ///< Blocks x clusters: a position in `segments`, or -1.
  int clusters;
  int capacity;  ///< The lesser of clusters and block_rows.
};

/// One thread block per block.
struct GroupRows {
  Rows rows;
  const std::int32_t* assignments;
  Groups groups;
};

/// One thread per block, segment and column; per block and segment if only counts are wanted.
struct ClusterSums {
  Rows rows;
  Groups groups;
  const double* centres;
  int orders;  ///< Of moments: 0, 1 or 2.
  Partials partials;
};

// The table of kernels

template <class... Arguments>
struct List {
  static constexpr std::uint32_t size = sizeof...(Arguments);

  template <class... Others>
  constexpr List<Arguments..., Others...> operator+(List<Others...> /*others*/) const {
    return {};
  }

  template <class Argument>
  static constexpr std::uint32_t position() {
    static_assert((std::is_same_v<Argument, Arguments> || ...));
    std::uint32_t before = 0;
    static_cast<void>(((std::is_same_v<Argument, Arguments> || (++before, false)) || ...));
    return before;
  }
};

using PlainKernels = List<Fold, Align, ColumnSums, ResetLevels, FrameRows, SplitRows<4>, SplitRows<8>,
                          PlainScores<float>, PlainScores<double>, PlainMoments<float>, PlainMoments<double>,
                          TopPosteriors<float>, TopPosteriors<double>, TotalScores, ListLiveRows,
                          PlainNearest<float>, PlainNearest<double>, SettleNearest, GroupRows, ClusterSums>;

template <Tier tier>
using TensorKernels =
    List<TensorScores<tier, 4>, TensorScores<tier, 8>, TensorMoments<tier, 4>, TensorMoments<tier, 8>,
         TensorNearest<tier, 4, false>, TensorNearest<tier, 8, false>, TensorNearest<tier, 8, true>>;

using AllKernels = decltype(PlainKernels{} + TensorKernels<Tier::mma>{} + TensorKernels<Tier::wgmma>{});

}  // namespace mixtide::gpu::kernels
