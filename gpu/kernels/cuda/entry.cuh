#pragma once

#include <array>

#include "cuda/primitives.cuh"
#include "device/kernels.hpp"

namespace mixtide::gpu::kernels {

/// `Architecture` is the least __CUDA_ARCH__ that has the kernel's instructions.
template <class Argument, int Architecture>
__global__ void __launch_bounds__(Kernel<Argument>::threads, Kernel<Argument>::residents)
    entry(const __grid_constant__ Argument argument) {
#ifdef __CUDA_ARCH__
  if constexpr (__CUDA_ARCH__ >= Architecture) {
    extern __shared__ __align__(128) unsigned char memory[];
    Kernel<Argument>::run(argument, *reinterpret_cast<typename Kernel<Argument>::Shared*>(memory));
  } else {
    __trap();
  }
#endif
}

struct Entry {
  const void* function;
  unsigned threads;
  std::size_t shared_bytes;
};

template <int Architecture, class... Arguments>
std::array<Entry, sizeof...(Arguments)> entries_of(List<Arguments...> /*kernels*/) {
  return {Entry{reinterpret_cast<const void*>(&entry<Arguments, Architecture>), Kernel<Arguments>::threads,
                sizeof(typename Kernel<Arguments>::Shared)}...};
}

std::array<Entry, TensorKernels<Tier::mma>::size> ampere_entries();
/// Built apart, since code for sm_90a runs on no other card.
std::array<Entry, TensorKernels<Tier::wgmma>::size> hopper_entries();

}  // namespace mixtide::gpu::kernels
