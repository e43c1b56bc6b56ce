// Highway compiles this file once for each instruction set.
#include "cpu/routines.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <numeric>
#include <type_traits>

#include "cpu/buffers.hpp"

#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#endif
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/routines.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/chunk-inl.hpp"
#include "cpu/cluster-inl.hpp"
#include "cpu/direct-inl.hpp"
#include "cpu/exact-inl.hpp"
#include "cpu/scores-inl.hpp"
#include "cpu/moments-inl.hpp"
#include "cpu/survivors-inl.hpp"
#include "cpu/products-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace mixtide::algorithms::cpu::HWY_NAMESPACE {

template <class D>
MixtureRoutines<hn::TFromD<D>> mixture_table() {
  return {load_chunk<D>, score<D>, select<D>};
}

template <std::size_t Bytes>
const Routines& table() {
  using Floats = hn::CappedTag<float, Bytes / 4>;
  using Doubles = hn::CappedTag<double, Bytes / 8>;
  static const Routines routines{
      hwy::TargetName(HWY_TARGET),
      64 * lanes<Doubles>,
      mixture_table<Floats>(),
      mixture_table<Doubles>(),
      {exponentiate<Floats>, normalise_sparse<Floats>, accumulate_sparse<Floats>},
      {normalise_dense<Doubles>, accumulate_dense<Doubles>},
      {load_chunk<Floats>, screen<Floats>},
      {distances<Doubles>, nearest<Doubles>, mahalanobis<Doubles>, add_rows, add_weighted},
      {direct_squares<Doubles>, direct_moments, reciprocals},
      products<Floats>,
      products<Doubles>};
  return routines;
}

const Routines* widest_table() { return &table<64>(); }
#if HWY_TARGET == HWY_AVX2
const Routines* half_table() { return &table<16>(); }
#endif

}  // namespace mixtide::algorithms::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mixtide::algorithms::cpu {

HWY_EXPORT(widest_table);

const Routines& routines_for([[maybe_unused]] std::size_t vector_bits) {
#if HWY_TARGETS & HWY_AVX2
  if (vector_bits < 512 && (hwy::SupportedTargets() & HWY_AVX2) != 0) {
    return vector_bits < 256 ? *N_AVX2::half_table() : *N_AVX2::widest_table();
  }
#endif
  return *HWY_DYNAMIC_DISPATCH(widest_table)();
}

}  // namespace mixtide::algorithms::cpu
#endif
