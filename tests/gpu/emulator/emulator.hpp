#pragma once

#include <set>
#include <string>

#include <mixtide/gpu/launch.hpp>

namespace mixtide::gpu::emulator {

/// Ways to run that must not change a result, and faults that must.
struct Options {
  /// Each warp runs as far as it can before the next, so a missing barrier gives a wrong result in one of the
  /// two orders. This reverses the order of lanes, warps and thread blocks.
  bool reversed = false;
  /// Collects the barriers met, as "file:line".
  std::set<std::string>* barriers = nullptr;

  std::string dropped_barrier;  ///< One of `barriers`, to ignore.
  bool swapped_fragments =
      false;  ///< Matrix products take two registers of their left operand for each other.
  bool skipped_copy_waits = false;
};

/// Runs a launch of any tier to its end on the calling thread, from the kernels' own source. Device addresses
/// are host addresses. Threads may call it side by side. Throws std::logic_error for what a card would not
/// run, such as a barrier that some threads never reach.
void run(const Launch& launch, const Options& options = {});

}  // namespace mixtide::gpu::emulator
