// Highway compiles this file once for each instruction set.
#include "cpu/bound_routines.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#endif
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/bound_routines.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/chunk-inl.hpp"
#include "cpu/cluster-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace mixtide::algorithms::cpu::HWY_NAMESPACE {

template <class D>
void round_rows(const engine::Block& rows, const Frame& frame, const RoundedRows& rounded, float* spare) {
  const D d;
  const hn::Rebind<std::int16_t, D> halves;
  const std::size_t columns = rows.columns;
  const std::size_t pitch = rounded.pitch();
  visit_values(rows, [&](const auto* values) HWY_ATTR {
    for (std::size_t row = 0; row < rows.rows; ++row, values += columns) {
      frame_values(values, frame.centre.data(), frame.scale.data(), columns, spare);
      auto squares = hn::Zero(d);
      for (std::size_t column = 0; column < pitch; column += lanes<D>)
        squares = hn::MulAdd(hn::Load(d, spare + column), hn::Load(d, spare + column), squares);
      const float square = hn::GetLane(hn::SumOfLanes(d, squares));
      const float length = std::sqrt(std::max(square, least_scaled_square));
      rounded.terms[row].square = square;
      rounded.terms[row].unit = length / integer_length;
      const auto scale = hn::Set(d, integer_length / length);
      for (std::size_t column = 0; column < pitch; column += lanes<D>) {
        hn::StoreU(hn::DemoteTo(halves, hn::NearestInt(hn::Mul(hn::Load(d, spare + column), scale))), halves,
                   rounded.integers + row * pitch + column);
      }
    }
  });
}

template <class D>
std::size_t select_rows(Bound* HWY_RESTRICT bounds, const Bound* HWY_RESTRICT upper, std::size_t rows,
                        Bound drift, std::uint16_t* HWY_RESTRICT listed) {
  const D d;
  static_assert(row_step == 64 && std::endian::native == std::endian::little);
  std::size_t count = 0;
  for (std::size_t first = 0; first < rows; first += row_step) {
    std::uint64_t chosen = 0;
    for (std::size_t i = 0; i < row_step; i += lanes<D>) {
      const auto lower = hn::SaturatedSub(hn::Load(d, bounds + first + i), hn::Set(d, drift));
      const auto needed = hn::Lt(lower, hn::Load(d, upper + first + i));
      hn::Store(hn::IfThenElse(needed, hn::Set(d, largest_bound), lower), d, bounds + first + i);
      std::uint64_t bits = 0;
      hn::StoreMaskBits(d, needed, reinterpret_cast<std::uint8_t*>(&bits));
      chosen |= bits << i;
    }
    for (; chosen != 0; chosen &= chosen - 1)
      listed[count++] = static_cast<std::uint16_t>(first + hwy::Num0BitsBelowLS1Bit_Nonzero64(chosen));
  }
  return count;
}

/// Vectors of centres in a panel, and rows in a register tile.
template <class D>
inline constexpr std::size_t panel_vectors = panel_centres / lanes<D>;
template <class D>
inline constexpr std::size_t listed_tile = std::max<std::size_t>(8 / panel_vectors<D>, 1);

/// As add_pair_products, for a pair in memory. If `Fused`, in the one instruction of AVX-512 VNNI.
template <class D, bool Fused, class Words>
HWY_INLINE void add_row_pair(const std::int16_t* pair, hn::Vec<D> centres, Words& sum, Words& other_sum) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (Fused) {
    asm("vpdpwssd %2%{1to16%}, %1, %0"
        : "+v"(sum.raw)
        : "v"(centres.raw), "m"(*reinterpret_cast<const std::int16_t(*)[2]>(pair)));
    return;
  }
#endif
  std::int32_t bits = 0;
  std::memcpy(&bits, pair, sizeof bits);
  add_pair_products<D>(hn::BitCast(D(), hn::Set(hn::RebindToSigned<D>(), bits)), centres, sum, other_sum);
}

/// Writes [row][centre] for whole tiles of rows. Inlined, it would not keep its sums in registers.
template <class D, bool Fused>
HWY_NOINLINE void multiply_listed(const RoundedRows& rounded, const std::uint16_t* HWY_RESTRICT listed,
                                  std::size_t count, const float* HWY_RESTRICT pairs,
                                  std::int32_t* HWY_RESTRICT products) {
  const D d;
  const hn::RebindToSigned<D> words;
  constexpr std::size_t vectors = panel_vectors<D>;
  constexpr std::size_t height = listed_tile<D>;
  const std::size_t steps = (rounded.columns + 1) / 2;
  const std::size_t pitch = rounded.pitch();
  const std::int16_t* integers = rounded.integers;
  for (std::size_t first = 0; first < count; first += height, products += height * panel_centres) {
    const std::int16_t* rows[height];
#pragma GCC unroll 8
    for (std::size_t r = 0; r < height; ++r) rows[r] = integers + listed[first + r] * pitch;
#pragma GCC unroll 8
    for (std::size_t r = 0; r < height; ++r) {
      const std::int16_t* next = integers + listed[first + height + r] * pitch;
      __builtin_prefetch(next);
      __builtin_prefetch(next + 32);
    }
    hn::Vec<decltype(words)> sums[height * vectors], other_sums[height * vectors];
#pragma GCC unroll 16
    for (std::size_t i = 0; i < height * vectors; ++i) sums[i] = other_sums[i] = hn::Zero(words);
    std::size_t step = 0;
    do {
      hn::Vec<D> centres[vectors];
#pragma GCC unroll 16
      for (std::size_t v = 0; v < vectors; ++v)
        centres[v] = hn::Load(d, pairs + step * panel_centres + v * lanes<D>);
#pragma GCC unroll 8
      for (std::size_t r = 0; r < height; ++r) {
#pragma GCC unroll 16
        for (std::size_t v = 0; v < vectors; ++v)
          add_row_pair<D, Fused>(rows[r] + 2 * step, centres[v], sums[r * vectors + v],
                                 other_sums[r * vectors + v]);
      }
    } while (++step != steps);
#pragma GCC unroll 16
    for (std::size_t i = 0; i < height * vectors; ++i)
      hn::Store(hn::RearrangeToOddPlusEven(sums[i], other_sums[i]), words, products + i * lanes<D>);
  }
}

/// Lane i of the result is the least lane of vector i. It overwrites them.
template <class D>
HWY_INLINE hn::Vec<D> least_of_each(hn::Vec<D>* vectors) {
#if HWY_TARGET != HWY_SCALAR
  const D d;
#pragma GCC unroll 16
  for (std::size_t i = 0; i + 1 < lanes<D>; ++i) {
    // As in a queue: two are taken from the front, and what is made of them joins at the back.
    const auto low = vectors[2 * i % lanes<D>];
    const auto high = vectors[(2 * i + 1) % lanes<D>];
    vectors[i] = hn::Min(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
  }
  return vectors[lanes<D> - 2];
#else
  return vectors[0];
#endif
}

/// One vector of a row's lower bounds on its squared distances, from the centre at `first` in the panel on.
template <class D>
HWY_INLINE hn::Vec<D> lower_bounds(const float* panel, std::int32_t first_slot, std::size_t first,
                                   const RowTerms& terms, const std::int32_t* products) {
  const D d;
  const hn::RebindToSigned<D> words;
  const auto sum = hn::Mul(hn::ConvertTo(d, hn::Load(words, products + first)), hn::Set(d, terms.unit));
  const auto lower = hn::MulAdd(sum, hn::Load(d, panel + panel_centres + first),
                                hn::Add(hn::Load(d, panel + first), hn::Set(d, terms.square)));
  const auto slots = hn::Add(hn::Iota(words, static_cast<std::int32_t>(first)), hn::Set(words, first_slot));
  return hn::IfThenElse(hn::RebindMask(d, hn::Eq(slots, hn::Set(words, terms.slot))),
                        hn::Set(d, std::numeric_limits<float>::max() / 2), lower);
}

template <class D, bool Fused>
std::size_t screen_listed(const RoundedRows& rounded, const PanelTask& given, Doubt* HWY_RESTRICT doubts) {
  const D d;
  const hn::RebindToSigned<D> words;
  constexpr std::size_t batch = 64;
  const auto [panel, first_slot, all_listed, all, to_bound, bounds] = given;
  const RowTerms* terms = rounded.terms;
  HWY_ALIGN std::int32_t products[batch * panel_centres];
  HWY_ALIGN float least[batch];
  HWY_ALIGN std::int32_t least_bounds[batch];
  std::size_t in_doubt = 0;
  for (std::size_t first = 0; first < all; first += batch) {
    const std::uint16_t* listed = all_listed + first;
    const std::size_t count = std::min(batch, all - first);
    multiply_listed<D, Fused>(rounded, listed, count, panel + 2 * panel_centres, products);
    std::fill(products + round_up(count, listed_tile<D>) * panel_centres,
              products + round_up(count, std::max(lanes<D>, listed_tile<D>)) * panel_centres, 0);
    for (std::size_t top = 0; top < count; top += lanes<D>) {
      hn::Vec<D> rows[lanes<D>];
#pragma GCC unroll 16
      for (std::size_t r = 0; r < lanes<D>; ++r) {
        const RowTerms& row = terms[listed[top + r]];
        const std::int32_t* own = products + (top + r) * panel_centres;
        rows[r] = lower_bounds<D>(panel, first_slot, 0, row, own);
        for (std::size_t k = lanes<D>; k < panel_centres; k += lanes<D>)
          rows[r] = hn::Min(rows[r], lower_bounds<D>(panel, first_slot, k, row, own));
      }
      const auto squares = least_of_each<D>(rows);
      const auto distances = hn::Mul(hn::Sqrt(hn::Max(squares, hn::Zero(d))), hn::Set(d, to_bound));
      hn::Store(squares, d, least + top);
      hn::Store(hn::ConvertTo(words, hn::Min(distances, hn::Set(d, largest_bound))), words,
                least_bounds + top);
    }
    for (std::size_t i = 0; i < count; ++i) {
      const std::uint16_t row = listed[i];
      if (HWY_LIKELY(least[i] > terms[row].threshold)) {
        bounds[row] = std::min(bounds[row], static_cast<Bound>(least_bounds[i]));
        continue;
      }
      Doubt& doubt = doubts[in_doubt++];
      doubt.row = row;
      for (std::size_t k = 0; k < panel_centres; k += lanes<D>) {
        hn::StoreU(lower_bounds<D>(panel, first_slot, k, terms[row], products + i * panel_centres), d,
                   doubt.lower + k);
      }
    }
  }
  return in_doubt;
}

template <std::size_t Bytes, bool Fused = false>
const BoundRoutines* bound_table() {
  using Floats = hn::CappedTag<float, Bytes / 4>;
  static const BoundRoutines table{round_rows<Floats>, select_rows<hn::CappedTag<Bound, Bytes / 2>>,
                                   screen_listed<Floats, Fused>};
  return &table;
}

const BoundRoutines* widest_bound_table() {
#if HWY_TARGET == HWY_AVX3
  if (__builtin_cpu_supports("avx512vnni")) return bound_table<64, true>();
#endif
  return bound_table<64>();
}

}  // namespace mixtide::algorithms::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mixtide::algorithms::cpu {

HWY_EXPORT(widest_bound_table);

const BoundRoutines& bound_routines_for([[maybe_unused]] const Routines& routines) {
#if HWY_TARGETS & HWY_AVX2
  if (routines.vector_bits < 512 && (hwy::SupportedTargets() & HWY_AVX2) != 0) {
    return routines.vector_bits < 256 ? *N_AVX2::bound_table<16>() : *N_AVX2::widest_bound_table();
  }
#endif
  return *HWY_DYNAMIC_DISPATCH(widest_bound_table)();
}

}  // namespace mixtide::algorithms::cpu
#endif
