#pragma once

#include <mixtide/gpu/launch.hpp>

namespace mixtide::gpu::emulator {

/// Runs a launch of any tier to its end on the calling thread, from the kernels' own source. Device addresses
/// are host addresses. Threads may call it side by side. Throws std::logic_error for what a card would not
/// run, such as a barrier that some threads never reach.
void run(const Launch& launch);

}  // namespace mixtide::gpu::emulator
