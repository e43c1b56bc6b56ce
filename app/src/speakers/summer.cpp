#include "summer.hpp"

#include <algorithm>

#include <mixtide/engine/checked_read.hpp>

namespace mixtide::app {

using algorithms::Moments;
using algorithms::SampleSums;

engine::Need Summer::need(const GmmModel& ubm, std::size_t block_rows) {
  return {"rows and statistics", 0, block_rows * ubm.means.columns * sizeof(double) + SampleSums::bytes(ubm)};
}

Summer::Summer(algorithms::SampleKernels& kernels, std::size_t worker, const GmmModel& ubm,
               std::size_t block_rows)
    : kernels_(kernels), worker_(worker), ubm_(ubm), block_rows_(block_rows) {}

SampleSums Summer::sum(const engine::Context& context, const Utterances& utterances,
                       std::span<const std::uint32_t> samples) {
  SampleSums sums(ubm_);
  if (const io::StatisticsFile* file = utterances.statistics()) {
    for (const std::uint32_t sample : samples) sums.add(file->statistics(sample));
    return sums;
  }
  if (!ubm_kernel_) ubm_kernel_ = kernels_.open(worker_, ubm_, Moments::second);
  ubm_kernel_->add(read(context, utterances, samples), sums.values);
  for (const std::uint32_t sample : samples) sums.rows += utterances.rows(sample);
  return sums;
}

SampleSums Summer::sum(const engine::Context& context, const Utterances& utterances,
                       std::span<const std::uint32_t> samples, const GmmModel& model) {
  SampleSums sums(model);
  open(model, Moments::second)->add(read(context, utterances, samples), sums.values);
  for (const std::uint32_t sample : samples) sums.rows += utterances.rows(sample);
  return sums;
}

algorithms::BlockFeed Summer::read(const engine::Context& context, const Utterances& utterances,
                                   std::span<const std::uint32_t> samples) {
  if (const engine::Source* source = &utterances.features()->source(); source != source_) {
    reader_ = source->open();
    source_ = source;
    rows_.resize(block_rows_ * source->catalog().columns() * sizeof(double));
  }
  return [this, &context, samples, left = engine::Range()]() mutable -> std::optional<engine::Block> {
    const engine::Catalog& catalog = source_->catalog();
    for (; left.size() == 0; samples = samples.subspan(1)) {
      if (samples.empty()) return std::nullopt;
      left = catalog.sample_rows(samples.front());
    }
    context.check_cancelled();
    const engine::Block block{0,
                              left.first,
                              std::min<std::size_t>(left.size(), block_rows_),
                              catalog.columns(),
                              catalog.type(),
                              rows_.data()};
    const std::size_t entry = catalog.entry_of_row(left.first);
    const std::uint64_t first = left.first - catalog.entry_rows(entry).first;
    engine::read_checked(*source_, *reader_, entry, {first, first + block.rows},
                         {rows_.data(), block.bytes()});
    left.first += block.rows;
    return block;
  };
}

std::unique_ptr<algorithms::SampleKernel> Summer::open(const GmmModel& model, Moments moments) {
  ubm_kernel_.reset();
  return kernels_.open(worker_, model, moments);
}

}  // namespace mixtide::app
