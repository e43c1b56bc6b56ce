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
  const double* weights;  ///< By row. Null if all are 1.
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

/// float16 has no room for both posteriors and weights. So tensor cores take a block's rows in up to `grades`
/// sweeps, each for the weights within a factor of 2^grade_power.
inline constexpr int grades = 4;
inline constexpr int grade_power = 8;
/// The least share of its block's greatest weight that float32 kernels take, but for 0.
inline constexpr double least_single_share = 0x1p-50;

/// A weight is 2^(power - grade * grade_power) of its block's greatest.
struct Grade {
  float power;
  int grade;  ///< `grades` for a row that no sweep takes.
};

/// Finds each block's greatest weight, and raises the level of a block whose weights lie too far apart. One
/// thread block per block.
struct GradeWeights {
  Rows rows;
  int* levels;
  double* greatest;
  Grade* by_row;
  int* grade_levels;  ///< Grades x blocks: split_level where that sweep has work.
};

/// Adds one grade's moments to the partials. One thread per block and sum of the stage's components.
struct AddGrade {
  Stage stage;  ///< With the grade's levels.
  int grade;
  const double* greatest;
  int stride;  ///< Of a component's sums.
  const double* moments;
  Partials partials;
};

/// Every pair's score, with its stage's offset.
struct KeptScores {
  double* values;  ///< Blocks x components, in the model's order, x block_rows.
  int components;
};

/// One thread block per tile of rows.
template <class Real, class Parameters = Table<Real>>
struct PlainScores {
  Rows rows;
  Parameters table;
  Stage stage;
  RowState state;
  KeptScores kept;  ///< May be null.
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
  const double* greatest;  ///< By block: the weight that counts as 1 in `Real`. Null for 1.
};

/// Keeps each row's best components in a heap. The float64 one runs last, and sorts it. One thread block per
/// tile of rows.
template <class Real, class Parameters = Table<Real>>
struct TopPosteriors {
  Rows rows;
  Parameters table;
  Stage stage;
  RowState state;
  int wanted;
  float* posteriors;
  std::int32_t* components;
};

/// Sums each block's scores, (best + excess) * unit, by their weights. One thread block per block.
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
  const Grade* by_row;  ///< Null if rows have no weights.
  int grade;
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

// Full and tied covariances

/// Rows of a triangular matrix that a thread multiplies at a time.
inline constexpr int band_size = 8;

/// One column of a band. A lower-triangular matrix is its bands in turn, each up to the end of its diagonal
/// square. Zeros pad the columns to a multiple of band_size.
template <class Real>
struct alignas(16) Slice {
  Real at[band_size];
};

/// Components with full covariances: score = constant - |factor (z - mean)|^2.
template <class Real>
struct FullTable {
  const Slice<Real>* means;
  const Slice<Real>* factors;
  const Real* constants;
  const Real* turned;  ///< The rows, from TurnRows.
};

/// Writes each tile of rows column by column, padded like a Slice. One thread block per tile.
template <class Real>
struct TurnRows {
  Rows rows;
  Stage stage;  ///< Blocks in which it scores nothing are left out.
  Real* out;
};

/// Columns of the matrix of moments that a thread block takes, in each direction.
inline constexpr int patch_size = 64;

/// Moments::cross is the lower triangle of sum g v v', with v = (1, z - mean). One thread block per block,
/// component and patch of that triangle.
template <class Real>
struct CrossMoments {
  Rows rows;
  FullTable<Real> table;
  Stage stage;
  RowState state;
  KeptScores kept;
  const double* units;  ///< This and `greatest`: as in PlainMoments.
  Partials partials;
  const double* greatest;
};

/// Writes factor (x - centre) in float64, from the rows of TurnRows. One thread block per tile.
struct WhitenRows {
  Rows rows;
  const double* turned;
  const Slice<double>* centre;
  const Slice<double>* factor;
  double* out;
};

/// Replaces the kept scores by weighted posteriors g, and writes each row's sum of g (x - mean) in float64.
/// One thread block per tile of rows.
struct Residuals {
  Rows rows;
  RowState state;
  KeptScores kept;
  bool pruned;  ///< Whether small posteriors are dropped.
  const double* means;
  double* out;
};

/// Moments::first, in float64, from those posteriors. One warp per block and component.
struct FirstMoments {
  Rows rows;
  KeptScores posteriors;
  const double* means;
  Partials partials;
};

/// The triangle of algorithms::MixtureLayout. One thread block per block and patch.
struct PooledMoments {
  Rows rows;
  const double* residuals;
  const double* centre;
  Partials partials;  ///< From where the triangle begins.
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

using BasicKernels = List<Fold, Align, ColumnSums, ResetLevels, FrameRows, SplitRows<4>, SplitRows<8>,
                          PlainScores<float>, PlainScores<double>, PlainMoments<float>, PlainMoments<double>,
                          TopPosteriors<float>, TopPosteriors<double>, TotalScores, ListLiveRows,
                          PlainNearest<float>, PlainNearest<double>, SettleNearest, GroupRows, ClusterSums,
                          GradeWeights, AddGrade, WhitenRows, Residuals, FirstMoments, PooledMoments>;

template <class Real>
using FullKernels = List<TurnRows<Real>, PlainScores<Real, FullTable<Real>>, CrossMoments<Real>,
                         TopPosteriors<Real, FullTable<Real>>>;

using PlainKernels = decltype(BasicKernels{} + FullKernels<float>{} + FullKernels<double>{});

template <Tier tier>
using TensorKernels =
    List<TensorScores<tier, 4>, TensorScores<tier, 8>, TensorMoments<tier, 4>, TensorMoments<tier, 8>,
         TensorNearest<tier, 4, false>, TensorNearest<tier, 8, false>, TensorNearest<tier, 8, true>>;

using AllKernels = decltype(PlainKernels{} + TensorKernels<Tier::mma>{} + TensorKernels<Tier::wgmma>{});

}  // namespace mixtide::gpu::kernels
