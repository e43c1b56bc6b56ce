#include "cuda/entry.cuh"

namespace mixtide::gpu::kernels {

std::array<Entry, TensorKernels<Tier::mma>::size> ampere_entries() {
  return entries_of<800>(TensorKernels<Tier::mma>{});
}

}  // namespace mixtide::gpu::kernels
