#include "emulator/emulator.hpp"

#include <array>
#include <cstring>
#include <memory>
#include <stdexcept>

#include "device/kernels.hpp"
#include "emulator/machine.hpp"

namespace mixtide::gpu::emulator {
namespace {

using namespace kernels;

template <class Argument>
void run_kernel(const Launch& launch, const Options& options) {
  using Shared = typename Kernel<Argument>::Shared;
  // What a thread block may have on sm_75, and on sm_86, the least of the cards with each tier.
  constexpr std::uint32_t position = AllKernels::position<Argument>();
  static_assert(position >= PlainKernels::size || sizeof(Shared) <= 64 << 10);
  static_assert(position >= PlainKernels::size + TensorKernels<Tier::mma>::size ||
                sizeof(Shared) <= 99 << 10);
  if (launch.argument.size() != sizeof(Argument)) throw std::logic_error("the argument is not the kernel's");

  Argument argument;
  std::memcpy(&argument, launch.argument.data(), sizeof argument);
  const auto shared = std::make_unique<Shared>();
  run_grid({launch.grid, Kernel<Argument>::threads, std::as_writable_bytes(std::span(shared.get(), 1)),
            [&] { Kernel<Argument>::run(argument, *shared); }},
           options);
}

template <class... Arguments>
constexpr auto runners_of(List<Arguments...> /*kernels*/) {
  return std::array{&run_kernel<Arguments>...};
}

}  // namespace

void run(const Launch& launch, const Options& options) {
  runners_of(AllKernels{}).at(launch.kernel)(launch, options);
}

}  // namespace mixtide::gpu::emulator
