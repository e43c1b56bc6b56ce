#include <mixtide/gpu/program.hpp>

#include <bit>
#include <limits>

#include <mixtide/algorithms/covariance.hpp>
#include <mixtide/algorithms/mixture_sums.hpp>
#include <mixtide/error.hpp>

#include "planning.hpp"

namespace mixtide::gpu {
namespace {

using algorithms::Moments;
using algorithms::SumLayout;
using engine::ExactSums;

static_assert(kernels::lowest_place == ExactSums::lowest_top_place && kernels::digits == ExactSums::digits &&
              ExactSums::digit_bits == 32);

AccumulatorLayout layout_of(std::size_t sums, std::size_t extreme_columns) {
  return {sums + 2 * extreme_columns, kernels::digits * sums};
}

std::unique_ptr<Program> mixture_program(const Target& target, const GmmModel& model,
                                         const MixtureTask& task) {
  if (model.covariance == Covariance::full) return full_program(target, model, task);
  if (model.covariance == Covariance::tied) return tied_program(target, model, task);
  if (model.covariance == Covariance::diagonal) return diagonal_program(target, model, task);
  return diagonal_program(target, algorithms::with_covariance(model, Covariance::diagonal), task);
}

/// Undoes the key of Kernel<ColumnSums>.
double greatest_of(std::int64_t word) {
  if (word == 0) return -std::numeric_limits<double>::infinity();
  return std::bit_cast<double>(word < 0 ? word & std::numeric_limits<std::int64_t>::max() : ~word);
}

}  // namespace

Work::Work(const Target& target, const Batch& batch)
    : rows{batch.data,
           batch.type == engine::ElementType::float64,
           static_cast<int>(batch.rows),
           static_cast<int>(target.workload.columns),
           static_cast<int>(target.workload.block_rows),
           batch.weights},
      blocks(divide_up(batch.rows, target.workload.block_rows)),
      tiles_per_block(tiles_for(target.workload.block_rows)),
      tiles(blocks * tiles_per_block) {}

kernels::Accumulator accumulator_at(const Program& program, void* accumulator) {
  return {static_cast<std::uint64_t*>(accumulator),
          static_cast<std::int64_t*>(accumulator) + program.accumulator().peaks, program.sum_count()};
}

void fold(Launcher& launcher, const Program& program, void* accumulator, const kernels::Partials& partials,
          std::size_t blocks, const int* slots) {
  const SumLayout sums = program.sums();
  launch(launcher, grid_for(program.sum_count()),
         kernels::Fold{partials, static_cast<int>(blocks), accumulator_at(program, accumulator), slots,
                       static_cast<int>(sums.components), static_cast<int>(sums.stride())});
}

Footprint footprint(const Target& target, std::size_t batch_blocks) {
  const algorithms::Workload& workload = target.workload;
  Footprint most;
  for (const auto kind :
       {column_footprint, cluster_footprint, mixture_footprint, full_footprint, tied_footprint}) {
    const Footprint sizes = kind(target, batch_blocks);
    most.parameters = std::max(most.parameters, sizes.parameters);
    most.scratch = std::max(most.scratch, sizes.scratch);
  }
  const std::size_t moments = std::max(workload.clusters, workload.components);
  const algorithms::MixtureLayout mixture(workload.covariance, workload.components, workload.columns,
                                          algorithms::moments_for(workload.covariance));
  const std::size_t sums =
      std::max({SumLayout{workload.centres, workload.columns, Moments::count}.size(),
                SumLayout{moments, workload.columns, Moments::second}.size(), mixture.size()});
  const std::size_t bytes =
      std::max(layout_of(SumLayout{1, workload.columns, Moments::second}.size(), workload.columns).bytes(),
               layout_of(sums, 0).bytes());
  most.accumulator = divide_up(bytes, buffer_alignment) * buffer_alignment;
  return most;
}

std::size_t preferred_batch_blocks(const Target& target) {
  // Several kernels have one thread block per block, and the largest cards have 132 multiprocessors.
  constexpr std::size_t wanted = 132;
  constexpr std::size_t most_scratch = std::size_t{1} << 30;
  return std::clamp<std::size_t>(most_scratch / footprint(target, 1).scratch, 1, wanted);
}

AccumulatorLayout Program::accumulator() const { return layout_of(sum_count(), extreme_columns()); }

void Program::align(Launcher& launcher, void* words) const {
  const AccumulatorLayout layout = accumulator();
  launch(launcher, grid_for(layout.peaks),
         kernels::Align{accumulator_at(*this, words),
                        static_cast<std::uint64_t*>(words) + layout.agreed_offset(), layout.peaks});
}

ExactSums Program::read(std::span<const std::int64_t> words) const {
  const std::size_t size = sum_count();
  const auto totals = words.subspan(accumulator().peaks);
  ExactSums exact(size);
  for (std::size_t i = 0; i < size; ++i) {
    if (static_cast<std::uint64_t>(words[i]) >= kernels::spoilt_peak) {
      throw Error("a sum met a value that is not finite or too large to add");
    }
    exact.add_digits(i, static_cast<int>(words[i]) + kernels::lowest_place,
                     {totals[i], totals[size + i], totals[2 * size + i]});
  }
  return exact;
}

Extremes Program::read_extremes(std::span<const std::int64_t> words) const {
  const std::size_t columns = extreme_columns();
  const auto keys = words.subspan(sum_count());
  Extremes extremes;
  for (std::size_t d = 0; d < columns; ++d) {
    extremes.maximum.push_back(greatest_of(keys[d]));
    extremes.minimum.push_back(0 - greatest_of(keys[columns + d]));
  }
  return extremes;
}

std::unique_ptr<Program> mixture_sums_program(const Target& target, const GmmModel& model, Moments moments,
                                              std::span<const std::uint32_t> careful) {
  return mixture_program(target, model, {moments, careful});
}

std::unique_ptr<Program> mixture_scores_program(const Target& target, const GmmModel& model,
                                                std::size_t posteriors) {
  return mixture_program(target, model, {.posteriors = static_cast<int>(posteriors)});
}

}  // namespace mixtide::gpu
