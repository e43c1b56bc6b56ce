#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include <mixtide/algorithms/kernels.hpp>

namespace mixtide::algorithms {

/// Gives the blocks of some rows one after another, each valid until the next call, and then nothing.
using BlockFeed = std::function<std::optional<engine::Block>()>;

/// The E-step of one mixture for one thread, with a result for each sample or speaker instead of one for all.
class SampleKernel {
 public:
  virtual ~SampleKernel() = default;
  /// Adds the blocks' sums to `sums`, which has the kernel's SumLayout.
  virtual void add(const BlockFeed& blocks, std::span<double> sums) = 0;
};

/// Makes the SampleKernels of one device, for one Workload.
class SampleKernels {
 public:
  virtual ~SampleKernels() = default;
  /// How many workers it serves: fewer than were asked for if the device's memory is short.
  virtual std::size_t workers() const = 0;
  /// With Moments::none or Moments::second. A worker has one kernel at a time, which the model outlives.
  /// Workers may call this side by side.
  virtual std::unique_ptr<SampleKernel> open(std::size_t worker, const GmmModel& model, Moments moments) = 0;
};

}  // namespace mixtide::algorithms
