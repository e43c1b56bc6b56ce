#include "rig.hpp"

#ifdef MIXTIDE_HAS_CUDA
#include <cuda_runtime_api.h>

#include <stdexcept>
#endif

namespace mixtide::gpu::testing {

#ifdef MIXTIDE_HAS_CUDA
namespace {

void check(int status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(static_cast<cudaError_t>(status)));
}

class CardBackend final : public Backend {
 public:
  void launch(const Launch& launch) override { check(launch_on_stream(launch, nullptr)); }

  Memory allocate(std::size_t bytes) override {
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes));
    if (bytes > 0) check(cudaMemset(memory, 0xff, bytes));
    return {memory, cudaFree};
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
  }
};

}  // namespace

std::optional<Tier> card_tier() {
  int cards = 0;
  if (cudaGetDeviceCount(&cards) != cudaSuccess || cards == 0) return std::nullopt;
  Tier tier = Tier::plain;
  check(load_kernels(tier));
  return tier;
}

std::unique_ptr<Backend> make_card_backend() { return std::make_unique<CardBackend>(); }
#else
std::optional<Tier> card_tier() { return std::nullopt; }
std::unique_ptr<Backend> make_card_backend() { return nullptr; }
#endif

}  // namespace mixtide::gpu::testing
