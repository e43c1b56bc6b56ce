#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include <mixtide/algorithms/frame.hpp>
#include <mixtide/algorithms/kernels.hpp>

/// The vector code, as tables of functions with one table for each instruction set. Lanes run across rows or
/// across columns, and a sum across lanes always has eight logical lanes, so all tables with FMA give the
/// same bits.
namespace mixtide::algorithms::cpu {

/// Kernels work through a block in chunks of rows. Their buffers hold a multiple of this many.
inline constexpr std::size_t row_step = 64;
/// So that a row of a chunk is one byte.
inline constexpr std::size_t max_chunk_rows = 256;
/// Components in one register tile.
inline constexpr std::size_t mixture_group = 4;
inline constexpr std::size_t cluster_group = 6;
inline constexpr std::size_t dense_group = 6;
/// Framed values are cut off here, so that they stay finite in float32.
inline constexpr double largest_framed = 1e30;

/// Columns in a slab. One slab of a chunk stays in the first-level cache while all components take sums of
/// it.
template <class T>
inline constexpr std::size_t slab_columns = 128 / sizeof(T);

constexpr std::size_t round_up(std::size_t count, std::size_t step) {
  return (count + step - 1) / step * step;
}

/// Rows of a block in a frame's coordinates, twice over.
template <class T>
struct ChunkView {
  std::size_t rows = 0;  ///< A multiple of row_step; those past the data repeat its last row.
  std::size_t columns = 0;
  std::size_t capacity = 0;  ///< Rows in a slab.
  T* slabs = nullptr;        ///< [slab][row][column].
  T* panels = nullptr;       ///< [panel][column][row], a panel being as many rows as a register tile has.
  std::span<const std::byte> upcoming = {};  ///< Stored rows to fetch from memory while these are scored.
};

template <class T>
struct MixtureRoutines {
  void (*load)(const engine::Block& rows, const Frame& frame, const ChunkView<T>& chunk);

  /// scores[k * stride + row] = peak - sum (p z + q)^2 for whole groups of components, and raises best[row]
  /// to the largest. A group's weights are [column][component]{p, q} and then its peaks.
  void (*score)(const ChunkView<T>& chunk, const T* weights, std::size_t groups, T* scores,
                std::size_t stride, T* best);

  /// Lists the rows whose score reaches their threshold, and returns how many. May write 8 bytes past them.
  std::size_t (*select)(const T* scores, const T* thresholds, std::size_t rows, std::uint8_t* chosen);
};

/// Rows of a chunk that matter to each component: those of component k are starts[k] to starts[k + 1].
struct Survivors {
  const std::uint32_t* starts = nullptr;
  const std::uint8_t* rows = nullptr;
  const float* posteriors = nullptr;
};

/// A bit for each strip of a chunk's rows, a strip being a vector of them or else eight.
using StripMask = std::uint16_t;

/// A chunk's scores, and the places for what becomes of them.
struct SparseScores {
  float* scores = nullptr;  ///< [component][row]. Survivors::posteriors take their place.
  std::size_t stride = 0;
  std::size_t components = 0;
  std::size_t rows = 0;  ///< A multiple of row_step.
  const float* best = nullptr;
  const float* thresholds = nullptr;
  std::uint32_t* starts = nullptr;   ///< Survivors::starts.
  std::uint8_t* chosen = nullptr;    ///< Survivors::rows, and 8 bytes more.
  float* totals = nullptr;           ///< Each row's sum of exp(score - best).
  const StripMask* masks = nullptr;  ///< Unless null: each component's strips that may have a survivor.
};

/// The operands of a chunk's moments. The strides lead from one slab to the next.
struct SparseMoments {
  std::size_t components = 0;
  std::size_t columns = 0;       ///< With that of ones.
  const float* slabs = nullptr;  ///< [slab][row][column].
  std::size_t slab_stride = 0;
  const float* means = nullptr;  ///< [slab][component][column].
  std::size_t means_stride = 0;
  float* sums = nullptr;  ///< [slab][component]{first, second}[column].
  std::size_t sums_stride = 0;
};

/// In float32 few posteriors matter, and moments must be about each component's own mean.
struct SparseRoutines {
  /// In place, for values from -80 to 0. Works on whole multiples of 16 values.
  void (*exponentiate)(float* values, std::size_t count);
  /// Turns the scores that reach their row's threshold into posteriors.
  void (*normalise)(const SparseScores& chunk);
  /// Adds to each component's sums those of g (z - mean) and g (z - mean)^2.
  void (*accumulate)(const SparseMoments& moments, const Survivors& survivors);
};

/// In float64 nearly all posteriors matter, and moments about the frame's centre are a matrix product.
struct DenseRoutines {
  /// Turns scores into posteriors, 0 below `cut`, for a multiple of row_step rows. totals = sum exp(score -
  /// best).
  void (*normalise)(double* scores, std::size_t stride, std::size_t components, std::size_t rows,
                    const double* best, double cut, double* totals);
  /// Adds sum g z and sum g z^2 of one slab's first `columns` to sums as those above, for whole dense groups.
  void (*accumulate)(const double* slab, std::size_t rows, std::size_t columns, const double* posteriors,
                     std::size_t stride, std::size_t components, double* sums);
};

/// What the float32 screen knows of a row's distances, in frame units.
struct Screened {
  std::int32_t label[max_chunk_rows];  ///< The centre with the least lower bound.
  float runner_up[max_chunk_rows];     ///< The next least lower bound.
  float square[max_chunk_rows];        ///< |z|^2.
  float* stripe_least = nullptr;       ///< [stripe][row], aligned: the least lower bound in each stripe.
};

/// Wide rows and their centres are screened as 16-bit integers, of which an instruction multiplies twice as
/// many. Narrower rows lie too close to several centres for so coarse a bound.
constexpr bool screens_integers(std::size_t columns) { return columns >= 128; }

/// Each row and centre is scaled to this length before it is rounded, so that products stay within 31 bits.
/// Those with a square below `least_scaled_square` are scaled as if they had that.
inline constexpr float integer_length = 32'000;
inline constexpr float least_scaled_square = 1e-30F;

/// Words that the screen takes for each centre.
constexpr std::size_t centre_words(std::size_t columns) {
  return screens_integers(columns) ? (columns + 1) / 2 + 2 : columns + 1;
}

/// Centres for the screen. A lower bound is `shrink` |z|^2 + offset + sum w z.
struct PackedCentres {
  /// For each group, its offsets and then [column][centre]{w}. With integers: its offsets, the units of its
  /// w, and then [pair of columns][centre]{both w, the first in the low bits}.
  const float* weights = nullptr;
  std::size_t groups = 0;
  std::size_t stripe_groups = 0;  ///< So many neighbouring groups make a stripe.
  float shrink = 1;
};

struct ClusterRoutines {
  void (*load)(const engine::Block& rows, const Frame& frame, const ChunkView<float>& chunk);

  /// It may overwrite the panels.
  void (*screen)(const ChunkView<float>& chunk, const PackedCentres& centres, Screened& result);
};

/// Float64 arithmetic on rows as stored.
struct ExactRoutines {
  /// Each row's squared distance to the centre of its label.
  void (*distances)(const engine::Block& rows, const Matrix& centres, const std::int32_t* labels,
                    double* out);
  /// The nearest of all centres to one row, the lowest of equals.
  std::int32_t (*nearest)(const engine::Block& row, const Matrix& centres, double& distance);
  /// Sum (x - mean)^2 / variance for one row.
  double (*mahalanobis)(const engine::Block& row, const double* mean, const double* variance);
  /// Adds each row, times its weight, to the sums of its label, which begin at `sums + label * stride`.
  void (*add_rows)(const engine::Block& rows, const Matrix& centres, const std::int32_t* labels,
                   Moments moments, double* sums, std::size_t stride);
  /// Adds one row with a weight to one component's count, first and second moments.
  void (*add_weighted)(const engine::Block& row, double weight, const double* mean, double* sums);
};

/// Float64 arithmetic on listed rows of a block, with lanes across columns, so that nothing needs packing.
struct DirectRoutines {
  /// out[k * stride + i] = sum (x - mean)^2 for the i-th listed row, each term times its entry of `scales`
  /// unless that is null. It writes whole multiples of four rows.
  void (*squares)(const engine::Block& block, std::span<const std::uint32_t> listed, const Matrix& means,
                  const double* scales, double* out, std::size_t stride);
  /// Adds the listed rows, each with its share, to one component's first moments and to any that follow them.
  void (*moments)(const engine::Block& block, std::span<const std::uint32_t> listed, const double* shares,
                  std::span<const double> mean, Moments moments, double* first);
  void (*reciprocals)(std::span<const double> values, double* out);
};

/// Vectors of a whole number of 64-byte lines, aligned, one after another.
struct LongVectors {
  const void* values = nullptr;
  std::size_t count = 0;
};

/// results[right * stride + left] is the dot product of the two.
using Products = void (*)(LongVectors lefts, LongVectors rights, std::size_t lines, double* results,
                          std::size_t stride);

struct Routines {
  const char* instruction_set;
  std::size_t vector_bits;
  MixtureRoutines<float> single_mixture;
  MixtureRoutines<double> double_mixture;
  SparseRoutines sparse;
  DenseRoutines dense;
  ClusterRoutines cluster;
  ExactRoutines exact;
  DirectRoutines direct;
  Products single_products;
  Products double_products;
};

template <class T>
const MixtureRoutines<T>& mixture_routines(const Routines& routines) {
  if constexpr (sizeof(T) == 4) {
    return routines.single_mixture;
  } else {
    return routines.double_mixture;
  }
}

/// The best table for this CPU with vectors of at most `vector_bits`.
const Routines& routines_for(std::size_t vector_bits);
/// The best table within MIXTIDE_VECTOR_BITS. Throws UsageError if that is set to no vector width.
const Routines& default_routines();

/// Some of a block's rows.
inline engine::Block rows_of(const engine::Block& block, std::size_t first, std::size_t count = 1) {
  const auto* data = static_cast<const std::byte*>(block.data);
  const std::size_t offset = first * block.columns * engine::element_bytes(block.type);
  const double* weights = block.weights != nullptr ? block.weights + first : nullptr;
  return {block.index, block.first_row + first, count, block.columns, block.type, data + offset, weights};
}

/// The stored bytes of up to `count` rows from `first`, which may be the block's end.
inline std::span<const std::byte> bytes_of(const engine::Block& block, std::size_t first, std::size_t count) {
  const engine::Block rows = rows_of(block, first, std::min(count, block.rows - first));
  return {static_cast<const std::byte*>(rows.data), rows.bytes()};
}

}  // namespace mixtide::algorithms::cpu
