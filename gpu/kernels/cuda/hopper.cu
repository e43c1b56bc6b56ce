#include "cuda/entry.cuh"

namespace mixtide::gpu::kernels {

std::array<Entry, TensorKernels<Tier::wgmma>::size> hopper_entries() {
  return entries_of<900>(TensorKernels<Tier::wgmma>{});
}

}  // namespace mixtide::gpu::kernels
