#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <mixtide/engine/budget.hpp>
#include <mixtide/engine/pass.hpp>
#include <mixtide/model.hpp>
#include <mixtide/training.hpp>

namespace mixtide::engine {
class BlockNotes;
class Journal;
}  // namespace mixtide::engine

namespace mixtide::algorithms {

/// How much a kernel sums for each component.
enum class Moments {
  none,    ///< Only the score.
  count,   ///< And the count.
  first,   ///< And the first moments.
  second,  ///< And the second moments of each column.
  cross    ///< In their place, those of each pair of columns.
};

/// Where a kernel's sums lie in its ExactSums. With g the row's posterior (0 or 1 for k-means) and m the
/// component's present mean, in the data's own units: count = sum g, first = sum g (x - m), second = sum g (x
/// - m)^2. Moments about m do not cancel, however far a component lies from the origin. Where rows have
/// weights, g and the row's term of the score are multiplied by its weight.
struct SumLayout {
  std::size_t components = 0;
  std::size_t columns = 0;
  Moments moments = Moments::none;

  std::size_t stride() const {
    if (moments == Moments::cross) return 1 + columns + columns * (columns + 1) / 2;
    return moments == Moments::none ? 0 : 1 + (static_cast<std::size_t>(moments) - 1) * columns;
  }
  std::size_t size() const { return 1 + components * stride(); }
  /// The sum of squared distances, or of log-likelihoods.
  static constexpr std::size_t score = 0;
  std::size_t count(std::size_t k) const { return 1 + k * stride(); }
  std::size_t first(std::size_t k, std::size_t d) const { return count(k) + 1 + d; }
  std::size_t second(std::size_t k, std::size_t d) const { return count(k) + 1 + columns + d; }
  /// For e <= d.
  std::size_t cross(std::size_t k, std::size_t d, std::size_t e) const {
    return second(k, d * (d + 1) / 2 + e);
  }
};

/// What a model makes of the rows of one block.
struct RowScores {
  std::uint64_t first_row = 0;
  std::span<const std::int32_t> assignments;  ///< The best component; the lowest of equals.
  std::span<const double> scores;             ///< Squared distance, or log-likelihood.
  std::span<const float> posteriors = {};     ///< Rows x N, best first, if N were asked for.
  std::span<const std::int32_t> posterior_components = {};
  std::span<const double> all_posteriors = {};  ///< Rows x K, in their place, for `every_posterior`.
};

/// Asks the CPU's mixture_scores() for all posteriors, unranked. They take as much memory as K ranked ones.
inline constexpr std::size_t every_posterior = SIZE_MAX;

/// Receives each block's results once, in any order and from several threads at a time.
using RowSink = std::function<void(const RowScores&)>;

/// Sums in the layout {1, columns, Moments::second} about a given origin, and each column's extremes.
class ColumnKernel : public engine::SumKernel {
 public:
  /// Over this rank's blocks; infinite if it has none. Valid after the pass.
  virtual std::vector<double> minimum() const = 0;
  virtual std::vector<double> maximum() const = 0;
};

/// The largest kernels that a job will ask for, known before it starts.
struct Workload {
  std::size_t columns = 0;
  std::size_t block_rows = 0;
  std::size_t centres = 0;     ///< For nearest(), and for cluster_sums() up to Moments::count.
  std::size_t clusters = 0;    ///< For cluster_sums() with first or second moments.
  std::size_t components = 0;  ///< For the mixture kernels.
  std::size_t posteriors = 0;
  Precision precision = Precision::float32;
  Covariance covariance = Covariance::diagonal;  ///< Diagonal mixtures may be asked for too.
  bool weighted = false;                         ///< Whether blocks have weights.
  bool shortlist = false;                        ///< Whether EM asks for ShortlistKernels.
};

/// Makes the kernels of one device type, for one dataset. One kernel exists at a time and serves one pass;
/// the arguments it was made from outlive it. A block's result is a pure function of its rows and those
/// arguments.
class Kernels {
 public:
  virtual ~Kernels() = default;

  virtual std::unique_ptr<ColumnKernel> column_sums(std::span<const double> origin) = 0;

  /// Assigns rows to their nearest centre. Distances are accurate relative to themselves, and exactly 0 for a
  /// row that equals its centre. The score is the same for any `moments`.
  virtual std::unique_ptr<engine::SumKernel> cluster_sums(const Matrix& centres, Moments moments) = 0;
  /// The same assignment, row by row. Its sums are cluster_sums(centres, Moments::none).
  virtual std::unique_ptr<engine::SumKernel> nearest(const Matrix& centres, RowSink sink) = 0;
  /// Between these, a device may remember bounds on each row's distances in memory that is left. That speeds
  /// up passes whose centres are the last ones, moved a little or with more at the end, and changes no
  /// result. Neither is collective, and either may be repeated, but not while a kernel exists.
  virtual void keep_bounds(const engine::Context& /*context*/) {}
  virtual void drop_bounds(const engine::Context& /*context*/) {}

  /// The E-step, with Moments::none, or else Moments::second for diagonal and spherical covariances and
  /// Moments::cross for full ones. Components listed in `careful`, like those the kernel
  /// finds tight, have their moments taken in float64 from the rows as stored.
  virtual std::unique_ptr<engine::SumKernel> mixture_sums(const GmmModel& model, Moments moments,
                                                          std::span<const std::uint32_t> careful) = 0;
  /// The same scores, row by row, with the best `posteriors` (at most K) components of each.
  /// Its sums are mixture_sums(model, Moments::none, {}).
  virtual std::unique_ptr<engine::SumKernel> mixture_scores(const GmmModel& model, std::size_t posteriors,
                                                            RowSink sink) = 0;
};

class SampleKernels;

/// A kind of processor, before it is bound to data. A job adds needs() to its DatasetOptions, makes the
/// Dataset, and then calls bind().
class Device {
 public:
  virtual ~Device() = default;
  /// "cpu" or "gpu".
  virtual std::string kind() const = 0;
  /// For people: the instruction set, or the cards.
  virtual std::string description() const = 0;
  /// Host memory.
  virtual engine::Needs needs(const Workload& workload) const = 0;
  /// For DatasetOptions::batch_blocks.
  virtual std::size_t batch_blocks(const Workload& /*workload*/) const { return 1; }
  /// Collective. The dataset and this device outlive the result.
  virtual std::unique_ptr<Kernels> bind(engine::Context& context, const engine::Dataset& data,
                                        const Workload& workload) = 0;

  /// For results by sample, these two take the place of needs() and bind(). Neither is collective.
  virtual engine::Need sample_need(const Workload& workload) const = 0;
  virtual std::unique_ptr<SampleKernels> bind_samples(const Workload& workload, std::size_t workers) = 0;
};

/// The Highway kernels for the best instruction set of this CPU. `vector_bits` (128, 256 or 512) caps the
/// width of their vectors, which changes only their speed; 0 takes it from MIXTIDE_VECTOR_BITS, or else uses
/// the widest.
std::unique_ptr<Device> make_cpu_device(std::size_t vector_bits = 0);

struct Holdout;

/// What every algorithm runs on.
struct Workspace {
  engine::Context& context;
  engine::Dataset& data;
  Kernels& kernels;
  engine::Journal* journal = nullptr;  ///< If checkpoints may interrupt passes.
  Holdout* holdout = nullptr;
  engine::BlockNotes* shortlists = nullptr;  ///< Where EM keeps them between passes.
};

}  // namespace mixtide::algorithms
