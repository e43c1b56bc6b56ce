#pragma once

#include <memory>
#include <span>
#include <vector>

#include <mixtide/algorithms/sample_kernels.hpp>
#include <mixtide/algorithms/sample_sums.hpp>

#include "utterances.hpp"

namespace mixtide::app {

/// Reads samples and takes their statistics, on one thread. A sample is cut into blocks from its own first
/// row, and blocks are added in order, so a result depends on its samples alone.
class Summer {
 public:
  static engine::Need need(const GmmModel& ubm, std::size_t block_rows);

  /// The arguments outlive it.
  Summer(algorithms::SampleKernels& kernels, std::size_t worker, const GmmModel& ubm, std::size_t block_rows);

  /// Under the background model.
  algorithms::SampleSums sum(const engine::Context& context, const Utterances& utterances,
                             std::span<const std::uint32_t> samples);
  /// Under another one, which needs features.
  algorithms::SampleSums sum(const engine::Context& context, const Utterances& utterances,
                             std::span<const std::uint32_t> samples, const GmmModel& model);

  /// The blocks of the samples' features.
  algorithms::BlockFeed read(const engine::Context& context, const Utterances& utterances,
                             std::span<const std::uint32_t> samples);
  /// Destroy it before the next use of this.
  std::unique_ptr<algorithms::SampleKernel> open(const GmmModel& model, algorithms::Moments moments);

 private:
  algorithms::SampleKernels& kernels_;
  std::size_t worker_;
  const GmmModel& ubm_;
  std::size_t block_rows_;
  std::unique_ptr<algorithms::SampleKernel> ubm_kernel_;
  const engine::Source* source_ = nullptr;
  std::unique_ptr<engine::Reader> reader_;
  engine::Bytes rows_;
};

}  // namespace mixtide::app
