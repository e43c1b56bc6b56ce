#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <mixtide/algorithms/kernels.hpp>
#include <mixtide/engine/catalog.hpp>
#include <mixtide/engine/exact_sums.hpp>
#include <mixtide/gpu/launch.hpp>
#include <mixtide/model.hpp>

namespace mixtide::gpu {

/// Parameters, accumulator and scratch must start at multiples of this. Rows and outputs need only the
/// alignment of their elements.
inline constexpr std::size_t buffer_alignment = 256;

/// What all programs of a job are planned for. Any block_rows from 1 to 4,096 will do.
struct Target {
  algorithms::Workload workload;
  Tier tier = Tier::plain;
};

/// Device bytes that suffice for every program of a target, whatever the model's values and the number of
/// rows. Each is a multiple of buffer_alignment. Rows and RowOutputs are not included.
struct Footprint {
  std::size_t parameters = 0;  ///< Also the most host memory that a Program holds.
  std::size_t accumulator = 0;
  std::size_t scratch = 0;  ///< For batches of up to `batch_blocks` blocks; it grows with them.
};
Footprint footprint(const Target& target, std::size_t batch_blocks);

/// The blocks per batch that keep a large card busy. Fewer, down to 1, cost only speed.
std::size_t preferred_batch_blocks(const Target& target);

/// Device addresses of a program's memory.
struct Buffers {
  const void* parameters = nullptr;  ///< A copy of Program::parameters().
  void* accumulator = nullptr;       ///< Its first AccumulatorLayout::bytes() are zeroed before a pass.
  void* scratch = nullptr;           ///< Needs no initial value, and keeps nothing between batches.
};

/// Device addresses for results by row, dense over the batch. See algorithms::RowScores.
struct RowOutputs {
  std::int32_t* assignments = nullptr;
  double* scores = nullptr;
  float* posteriors = nullptr;  ///< Rows x N; unused if N is 0.
  std::int32_t* posterior_components = nullptr;
};

/// Blocks that lie one after another in device memory, as stored. All have Workload::block_rows rows, except
/// perhaps the last. They need not be neighbours in the dataset.
struct Batch {
  const void* data = nullptr;
  engine::ElementType type = engine::ElementType::float32;
  std::size_t rows = 0;  ///< At least 1, and less than 2^30.
  RowOutputs outputs;    ///< Required by nearest_program and mixture_scores_program, ignored by the others.
  const double* weights = nullptr;  ///< One for each row, if and only if the workload is weighted.
};

/// An accumulator is engine::ExactSums on the device: three consecutive arrays of 64-bit words.
///   peaks   uint64, combined by maximum: each sum's top place, then any column extremes
///   totals  int64, combined by addition once the peaks agree
///   agreed  uint64, as long as `peaks`: room for the maximum over all devices
/// To reduce on the host, read() each device's accumulator, then merge and allreduce the ExactSums. To reduce
/// on the devices, do on each: allreduce(max, uint64) from `peaks` into `agreed`; align(); allreduce(sum,
/// int64) of `totals` in place. Then read() any one. Both ways give the same bits.
struct AccumulatorLayout {
  std::size_t peaks = 0;   ///< Words, from word 0.
  std::size_t totals = 0;  ///< Words, from word `peaks`.

  std::size_t agreed_offset() const { return peaks + totals; }  ///< In words; also how many read() takes.
  std::size_t bytes() const { return (2 * peaks + totals) * sizeof(std::int64_t); }
};

/// Each column's least and greatest value; infinite if there was no row.
struct Extremes {
  std::vector<double> minimum;
  std::vector<double> maximum;
};

/// One operation of algorithms::Kernels for one model: its parameters, and the launches that a batch takes.
/// It is immutable and keeps no reference to its arguments, so threads and devices of one tier may share it.
class Program {
 public:
  virtual ~Program() = default;

  /// To upload before the first batch; never empty.
  virtual std::span<const std::byte> parameters() const = 0;
  virtual algorithms::SumLayout sums() const = 0;
  /// Those of sums(), and any that follow them in an algorithms::MixtureLayout.
  virtual std::size_t sum_count() const { return sums().size(); }

  /// Adds the batch to the accumulator and writes its outputs, by launches alone: it never waits for the
  /// device or touches its memory. Batches that share an accumulator or scratch must run one after another.
  virtual void enqueue(Launcher& launcher, const Buffers& buffers, const Batch& batch) const = 0;

  AccumulatorLayout accumulator() const;
  /// Shifts the totals to the places in `agreed`, and copies `agreed` to `peaks`.
  void align(Launcher& launcher, void* accumulator) const;
  /// The sums in a host copy of an accumulator's peaks and totals. Throws Error if a term was not finite.
  engine::ExactSums read(std::span<const std::int64_t> words) const;
  /// The extremes in the same words; empty except for column_program.
  Extremes read_extremes(std::span<const std::int64_t> words) const;

 protected:
  /// How many columns have their extremes kept.
  virtual std::size_t extreme_columns() const { return 0; }
};

// The operations of algorithms::Kernels, with the same meaning. The model must be within the workload.

std::unique_ptr<Program> column_program(const Target& target, std::span<const double> origin);
std::unique_ptr<Program> cluster_sums_program(const Target& target, const Matrix& centres,
                                              algorithms::Moments moments);
std::unique_ptr<Program> nearest_program(const Target& target, const Matrix& centres);
std::unique_ptr<Program> mixture_sums_program(const Target& target, const GmmModel& model,
                                              algorithms::Moments moments,
                                              std::span<const std::uint32_t> careful);
std::unique_ptr<Program> mixture_scores_program(const Target& target, const GmmModel& model,
                                                std::size_t posteriors);

}  // namespace mixtide::gpu
