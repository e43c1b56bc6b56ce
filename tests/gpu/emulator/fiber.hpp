#pragma once

#include <cstddef>
#include <memory>

namespace mixtide::gpu::emulator {

/// A function with a stack of its own. Unlike boost::context::fiber, it tells AddressSanitizer of each
/// switch, and it may be dropped while suspended without unwinding.
class Fiber {
 public:
  /// The body never returns. `colour` shifts the stack, so that many fibers do not share cache sets.
  Fiber(void (*body)(), std::size_t colour);
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  /// Runs the body until it calls suspend().
  void resume();
  void suspend();

 private:
  struct Start;

  void (*body_)();
  std::unique_ptr<std::byte[]> stack_;
  void* other_;  ///< The side that is not running.
  [[maybe_unused]] const void* caller_stack_ = nullptr;
  [[maybe_unused]] std::size_t caller_bytes_ = 0;
};

}  // namespace mixtide::gpu::emulator
