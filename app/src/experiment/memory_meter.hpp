#pragma once

#include <atomic>
#include <cstdint>
#include <thread>

namespace mixtide::app {

/// Follows the process's resident memory while it exists. Stages that overlap see each other's.
class MemoryMeter {
 public:
  MemoryMeter();
  /// Exact if the process has reached a new peak meanwhile, and otherwise the largest of the samples.
  std::uint64_t peak() const;

 private:
  std::uint64_t earlier_peak_;
  std::atomic<std::uint64_t> sampled_ = 0;
  std::jthread sampler_;
};

}  // namespace mixtide::app
