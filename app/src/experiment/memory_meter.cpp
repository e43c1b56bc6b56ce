#include "memory_meter.hpp"

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include <mixtide/engine/host.hpp>

namespace mixtide::app {

MemoryMeter::MemoryMeter()
    : earlier_peak_(engine::peak_resident_bytes()), sampler_([this](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any ended;
        while (!stop.stop_requested()) {
          sampled_ = std::max(sampled_.load(), engine::resident_bytes());
          ended.wait_for(lock, stop, std::chrono::milliseconds(50), [] { return false; });
        }
      }) {}

std::uint64_t MemoryMeter::peak() const {
  const std::uint64_t peak = engine::peak_resident_bytes();
  return peak > earlier_peak_ ? peak : std::max(sampled_.load(), engine::resident_bytes());
}

}  // namespace mixtide::app
