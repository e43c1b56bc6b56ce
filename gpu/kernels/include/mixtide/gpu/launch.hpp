#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace mixtide::gpu {

/// The matrix instructions that kernels may use. Results are the same bits only within one tier.
enum class Tier {
  plain,  ///< None: any card.
  mma,    ///< mma.sync, ldmatrix and cp.async: sm_80 and later.
  wgmma   ///< Warpgroup products: sm_90a only.
};

/// One kernel launch, on a grid of one dimension.
struct Launch {
  std::uint32_t kernel = 0;  ///< A position in the table of kernels.
  std::uint32_t grid = 0;    ///< Thread blocks; never 0. The kernel fixes their size and shared memory.
  /// The kernel's one argument, a trivially copyable struct. Valid only during the call: a launcher that
  /// delays the work keeps a copy.
  std::span<const std::byte> argument;
};

/// A queue on one device. Launches run in the order given, and launch() need not wait for them.
class Launcher {
 public:
  virtual ~Launcher() = default;
  virtual void launch(const Launch& launch) = 0;
};

// These two are in the target mixtide_gpu_launch, which exists only in a build with CUDA. They act on the
// calling thread's current device, and return a cudaError_t.

/// Readies the kernels for the device and tells the best tier that this build has for it. Call it once for
/// each device, before any launch. It fails if the build has no code that the card can run.
int load_kernels(Tier& tier);

/// Enqueues the launch on a cudaStream_t.
int launch_on_stream(const Launch& launch, void* stream);

}  // namespace mixtide::gpu
