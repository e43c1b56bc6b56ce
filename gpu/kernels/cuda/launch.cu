#include <mixtide/gpu/launch.hpp>

#include <cuda_runtime.h>

#include <vector>

#include "cuda/entry.cuh"

namespace mixtide::gpu {
namespace {

using namespace kernels;

constexpr std::size_t plain_end = PlainKernels::size;
constexpr std::size_t mma_end = plain_end + TensorKernels<Tier::mma>::size;

/// In the order of AllKernels.
const std::vector<Entry>& table() {
  static const std::vector<Entry> entries = [] {
    std::vector<Entry> all;
    for (const Entry& entry : entries_of<0>(PlainKernels{})) all.push_back(entry);
    for (const Entry& entry : ampere_entries()) all.push_back(entry);
    for (const Entry& entry : hopper_entries()) all.push_back(entry);
    return all;
  }();
  return entries;
}

}  // namespace

int load_kernels(Tier& tier) {
  int device = 0;
  int major = 0;
  cudaFuncAttributes built{};
  if (const auto status = cudaGetDevice(&device)) return status;
  if (const auto status = cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device))
    return status;
  if (const auto status = cudaFuncGetAttributes(&built, table()[0].function)) return status;
  // A new card may be running code that was built for an old one.
  tier = major == 9 && built.ptxVersion >= 80 ? Tier::wgmma
         : built.ptxVersion >= 80             ? Tier::mma
                                              : Tier::plain;

  const std::size_t end = tier == Tier::plain ? plain_end : tier == Tier::mma ? mma_end : table().size();
  for (std::size_t i = 0; i < end; ++i) {
    const auto status = cudaFuncSetAttribute(table()[i].function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                             static_cast<int>(table()[i].shared_bytes));
    if (status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

int launch_on_stream(const Launch& launch, void* stream) {
  const Entry& entry = table()[launch.kernel];
  void* argument = const_cast<std::byte*>(launch.argument.data());
  return cudaLaunchKernel(entry.function, launch.grid, entry.threads, &argument, entry.shared_bytes,
                          static_cast<cudaStream_t>(stream));
}

}  // namespace mixtide::gpu
