#pragma once

#include <cstdint>
#include <mutex>

namespace mixtide::engine {

/// Where one rank's time in passes went, in seconds on the wall clock.
struct Effort {
  std::uint64_t rows = 0;
  double busy = 0;  ///< With some block under way. The rest add up to the time in passes.
  double read = 0;  ///< Reading that computing did not hide.
  double compute = 0;
  double wait = 0;
  double reduce = 0;
};

/// Thread-safe.
class EffortTally {
 public:
  void add(const Effort& more) {
    const std::lock_guard lock(mutex_);
    total_ = {total_.rows + more.rows,       total_.busy + more.busy, total_.read + more.read,
              total_.compute + more.compute, total_.wait + more.wait, total_.reduce + more.reduce};
  }

  Effort total() const {
    const std::lock_guard lock(mutex_);
    return total_;
  }

 private:
  mutable std::mutex mutex_;
  Effort total_;
};

}  // namespace mixtide::engine
