#pragma once

#include <atomic>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <mutex>
#include <vector>

#include <mixtide/engine/communicator.hpp>

namespace mixtide::engine {

/// The rows with the smallest keys among all that were offered, whatever the order. With random keys this is
/// a weighted sample in one pass and bounded memory.
class SmallestKeys {
 public:
  struct Entry {
    double key = 0;  ///< Finite and not negative.
    std::uint64_t row = 0;
    double value = 0;                                ///< Carried along.
    auto operator<=>(const Entry&) const = default;  // NOLINT(modernize-use-nullptr): the implied 0
  };

  explicit SmallestKeys(std::size_t count) : count_(count) {}

  /// Keys above this can no longer be among the smallest, so need not be offered. Thread-safe.
  double bound() const { return bound_.load(std::memory_order_relaxed); }
  /// Thread-safe.
  void offer(const Entry& entry);
  /// Collective. The smallest `count` entries of all ranks, in ascending order.
  std::vector<Entry> allreduce(Communicator& ranks);

 private:
  void trim();

  std::size_t count_;
  std::atomic<double> bound_{std::numeric_limits<double>::max()};
  std::mutex mutex_;
  std::vector<Entry> entries_;
};

}  // namespace mixtide::engine
