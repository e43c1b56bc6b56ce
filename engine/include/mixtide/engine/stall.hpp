#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace mixtide::engine {

/// While one exists, a stall ends the process with one message and exit status 75, and with it the job: a
/// thread that hangs in a system call cannot be made to throw. A stall is a Vigil that outlasts the timeout,
/// a rank that is silent for as long, or all ranks waiting for one another. All ranks hold one over the same
/// stretch of the program. Of several, the shortest timeout applies. Time spent suspended does not count.
class StallWatch {
 public:
  /// Throws UsageError below one second.
  explicit StallWatch(double seconds);
  StallWatch(const StallWatch&) = delete;
  StallWatch& operator=(const StallWatch&) = delete;
  ~StallWatch();

 private:
  double seconds_;
};

/// Surrounds one step that could hang and should be short, such as a read.
class Vigil {
 public:
  /// `doing` completes "has been ...", as in "reading a.h5". Another thread calls it, and only on a stall.
  explicit Vigil(std::function<std::string()> doing, double extra_seconds = 0);
  Vigil(const Vigil&) = delete;
  Vigil& operator=(const Vigil&) = delete;
  ~Vigil();

 private:
  std::uint64_t ticket_;
};

}  // namespace mixtide::engine
