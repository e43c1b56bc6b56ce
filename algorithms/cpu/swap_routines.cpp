// Highway compiles this file once for each instruction set.
#include "cpu/swap_routines.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <type_traits>
#include <utility>

#include "cpu/routines.hpp"

#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#endif
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/swap_routines.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/chunk-inl.hpp"
#include "cpu/moments-inl.hpp"
#include "cpu/swap_math-inl.hpp"
#include "cpu/swaps-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace mixtide::algorithms::cpu::HWY_NAMESPACE {

const SwapRoutines* widest_swaps() { return swap_tables<hn::CappedTag<double, 8>>(); }
#if HWY_TARGET == HWY_AVX2
const SwapRoutines* half_swaps() { return swap_tables<hn::CappedTag<double, 2>>(); }
#endif

}  // namespace mixtide::algorithms::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mixtide::algorithms::cpu {

HWY_EXPORT(widest_swaps);

const SwapRoutines& swap_routines(SwapForm form) {
  const auto index = static_cast<std::size_t>(form);
  [[maybe_unused]] const std::size_t bits = default_routines().vector_bits;
#if HWY_TARGETS & HWY_AVX2
  if (bits < 512 && (hwy::SupportedTargets() & HWY_AVX2) != 0)
    return (bits < 256 ? N_AVX2::half_swaps() : N_AVX2::widest_swaps())[index];
#endif
  return HWY_DYNAMIC_DISPATCH(widest_swaps)()[index];
}

}  // namespace mixtide::algorithms::cpu
#endif
