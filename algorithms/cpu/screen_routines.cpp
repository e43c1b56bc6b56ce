// Highway compiles this file once for each instruction set.
#include "cpu/screen_routines.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <type_traits>

#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#endif
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/screen_routines.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/chunk-inl.hpp"
#include "cpu/cluster-inl.hpp"
#include "cpu/scores-inl.hpp"
// clang-format on

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
HWY_BEFORE_NAMESPACE();
namespace mixtide::algorithms::cpu::HWY_NAMESPACE {

template <class D>
bool round_features(const ChunkView<float>& chunk, float* HWY_RESTRICT pairs, float* HWY_RESTRICT units) {
  const D d;
  const hn::RebindToSigned<D> words;
  constexpr std::size_t height = panel_rows<D>;
  for (std::size_t row = 0; row < chunk.rows; row += lanes<D>) {
    const float* panel = panel_at(chunk, row - row % height) + row % height;
    float* out = pairs + (panel - chunk.panels);
    auto total = hn::Zero(d);
    for (std::size_t column = 0; column < chunk.columns; ++column) {
      const auto z = hn::Load(d, panel + column * height);
      const auto square = hn::Mul(z, z);
      total = hn::Add(total, hn::MulAdd(square, square, square));
    }
    const auto length = hn::Sqrt(hn::Max(total, hn::Set(d, least_scaled_square)));
    if (!hn::AllTrue(d, hn::Le(length, hn::Set(d, longest_screened)))) return false;
    const auto scale = hn::Div(hn::Set(d, integer_length), length);
    hn::Store(hn::Div(length, hn::Set(d, integer_length)), d, units + row);
    for (std::size_t column = 0; column < chunk.columns; ++column) {
      const auto z = hn::Load(d, panel + column * height);
      const auto scaled = hn::Mul(z, scale);
      const auto pair = hn::Or(hn::NearestInt(hn::Mul(scaled, z)), hn::ShiftLeft<16>(hn::NearestInt(scaled)));
      hn::Store(pair, words, reinterpret_cast<std::int32_t*>(out + column * height));
    }
  }
  return true;
}

/// Writes upper bounds, and raises `least_best` to the largest lower bound.
template <class D>
HWY_INLINE void bound_scores(const float* HWY_RESTRICT pairs, std::size_t columns,
                             const float* HWY_RESTRICT units, const float* HWY_RESTRICT words, float error,
                             float* HWY_RESTRICT scores, std::size_t stride, float* HWY_RESTRICT least_best) {
  const D d;
  HWY_ALIGN std::int32_t products[cluster_group * panel_rows<D>];
  multiply_pairs<D, HWY_TARGET == HWY_AVX3>(pairs, columns, words + 2 * cluster_group, products);
#pragma GCC unroll 4
  for (std::size_t row = 0; row < panel_rows<D>; row += lanes<D>) {
    const auto unit = hn::Load(d, units + row);
    const auto slack = hn::Mul(unit, hn::Set(d, error));
    auto top = hn::Load(d, least_best + row);
#pragma GCC unroll 6
    for (std::size_t k = 0; k < cluster_group; ++k) {
      const auto sum =
          hn::ConvertTo(d, hn::Load(hn::RebindToSigned<D>(), products + k * panel_rows<D> + row));
      const auto offset = hn::Set(d, words[k]);
      const auto factor = hn::Set(d, words[cluster_group + k]);
      hn::Store(hn::MulAdd(hn::MulAdd(sum, unit, slack), factor, offset), d, scores + k * stride + row);
      top = hn::Max(top, hn::MulAdd(hn::MulSub(sum, unit, slack), factor, offset));
    }
    hn::Store(top, d, least_best + row);
  }
}

/// Components whose chains of FMAs run side by side.
template <class D>
inline constexpr std::size_t scored_at_once = 8 * lanes<D> / strip_rows<D>;

/// The arithmetic of score_tile(), for one strip of a panel. `listed` has as many more, which are fetched.
template <class D>
HWY_INLINE void score_listed(const float* HWY_RESTRICT strip, std::size_t columns, const float* all_weights,
                             const std::uint32_t* listed, float* HWY_RESTRICT scores, std::size_t stride,
                             float* HWY_RESTRICT best) {
  const D d;
  constexpr std::size_t parts = strip_rows<D> / lanes<D>;
  constexpr std::size_t count = scored_at_once<D>;
  const std::size_t pitch = 2 * columns + 1;
  const float* weights[count];
  hn::Vec<D> squares[count * parts];
#pragma GCC unroll 8
  for (std::size_t i = 0; i < count; ++i) {
    weights[i] = all_weights + listed[i] * pitch;
    const float* next = all_weights + listed[count + i] * pitch;
    for (std::size_t line = 0; line < 8; ++line) __builtin_prefetch(next + 16 * line);
    for (std::size_t v = 0; v < parts; ++v) squares[i * parts + v] = hn::Zero(d);
  }
  for (std::size_t at = 0; at < 2 * columns; at += 2, strip += panel_rows<D>) {
#pragma GCC unroll 8
    for (std::size_t i = 0; i < count * parts; ++i) {
      const float* pair = weights[i / parts] + at;
      const auto deviation =
          hn::MulAdd(hn::Set(d, pair[0]), hn::Load(d, strip + i % parts * lanes<D>), hn::Set(d, pair[1]));
      squares[i] = hn::MulAdd(deviation, deviation, squares[i]);
    }
  }
#pragma GCC unroll 8
  for (std::size_t i = 0; i < count * parts; ++i) {
    const std::size_t row = i % parts * lanes<D>;
    const auto value = hn::Sub(hn::Set(d, weights[i / parts][2 * columns]), squares[i]);
    hn::Store(value, d, scores + listed[i / parts] * stride + row);
    hn::Store(hn::Max(hn::Load(d, best + row), value), d, best + row);
  }
}

/// Scores the strip that begins at `row` for the components that have marked it. Returns how many those are.
template <class D>
HWY_NOINLINE std::size_t score_strip(const ChunkView<float>& chunk, std::size_t row,
                                     const ScreenedMixture& mixture, const ScreenedScores& out,
                                     const StripMask* masks) {
  constexpr std::size_t at_once = scored_at_once<D>;
  constexpr std::size_t sifted = 2048;
  const hn::Repartition<StripMask, D> many;
  const auto bit = hn::Set(many, static_cast<StripMask>(1 << row / strip_rows<D>));
  const float* strip = panel_at(chunk, row - row % panel_rows<D>) + row % panel_rows<D>;
  std::uint32_t listed[sifted + 2 * at_once + 8];
  std::size_t total = 0;
  for (std::size_t first = 0; first < mixture.components; first += sifted) {
    std::size_t count = 0;
    for (std::size_t k = first; k < std::min(first + sifted, mixture.components);
         k += lanes<decltype(many)>) {
      std::uint8_t marked[8];
      hn::StoreMaskBits(many, hn::TestBit(hn::Load(many, masks + k), bit), marked);
      for (std::size_t i = 0; i < lanes<decltype(many)> / 8; ++i) {
        const hn::CappedTag<std::uint32_t, std::min<std::size_t>(lanes<D>, 8)> words;
        const auto* places = reinterpret_cast<const std::uint8_t*>(&set_bits[marked[i]]);
        for (std::size_t j = 0; j < 8; j += lanes<decltype(words)>) {
          const auto near =
              hn::PromoteTo(words, hn::LoadU(hn::Rebind<std::uint8_t, decltype(words)>(), places + j));
          hn::StoreU(hn::Add(near, hn::Set(words, static_cast<std::uint32_t>(k + 8 * i))), words,
                     listed + count + j);
        }
        count += hwy::PopCount(marked[i]);
      }
    }
    if (count == 0) continue;
    std::fill_n(listed + count, 2 * at_once, listed[count - 1]);
    for (std::size_t i = 0; i < count; i += at_once)
      score_listed<D>(strip, chunk.columns, mixture.weights, listed + i, out.scores + row, out.stride,
                      out.best + row);
    total += count;
  }
  return total;
}

/// Marks the strips of a row_step of rows in which a bound reaches its row's threshold.
template <class D>
HWY_INLINE void mark_strips(const float* HWY_RESTRICT bounds, std::size_t stride, std::size_t components,
                            const float* HWY_RESTRICT thresholds, std::size_t first_strip,
                            StripMask* HWY_RESTRICT masks) {
  for (std::size_t k = 0; k < components; ++k, bounds += stride) {
    unsigned bits = 0;
#pragma GCC unroll 8
    for (std::size_t row = 0; row < row_step; row += strip_rows<D>)
      bits |= (reaching<D>(bounds + row, thresholds + row) != 0 ? 1U : 0U) << row / strip_rows<D>;
    masks[k] |= static_cast<StripMask>(bits << first_strip);
  }
}

/// A row_step of rows goes through all steps before the next, so that its bounds are still in the cache.
template <class D>
std::size_t score_screened(const ChunkView<float>& view, const float* pairs, const float* units,
                           const ScreenedMixture& mixture, const ScreenedScores& out, StripMask* masks) {
  const ChunkView<float> chunk = view;
  const auto [words, weights, components, error, margin] = mixture;
  const auto [scores, stride, best, cut] = out;
  const std::size_t groups = round_up(components, cluster_group) / cluster_group;
  const std::size_t group_size = (chunk.columns + 2) * cluster_group;
  Prefetcher prefetcher(chunk.upcoming, groups * chunk.rows / panel_rows<D>);
  std::fill_n(masks, round_up(components, masks_at_once), 0);
  std::size_t marked = 0;
  for (std::size_t top = 0; top < chunk.rows; top += row_step) {
    HWY_ALIGN float thresholds[row_step];
    std::fill_n(thresholds, row_step, -std::numeric_limits<float>::infinity());
    for (std::size_t group = 0; group < groups; ++group) {
      for (std::size_t row = top; row < top + row_step; row += panel_rows<D>) {
        prefetcher.advance();
        bound_scores<D>(pairs + (panel_at(chunk, row) - chunk.panels), chunk.columns, units + row,
                        words + group * group_size, error, scores + group * cluster_group * stride + row,
                        stride, thresholds + (row - top));
      }
    }
    for (float& threshold : thresholds) threshold = threshold - margin + cut;
    mark_strips<D>(scores + top, stride, components, thresholds, top / strip_rows<D>, masks);
    for (std::size_t row = top; row < top + row_step; row += strip_rows<D>)
      marked += score_strip<D>(chunk, row, mixture, out, masks);
  }
  return marked;
}

template <std::size_t Bytes>
const ScreenRoutines* screen_table() {
  using Floats = hn::CappedTag<float, Bytes / 4>;
  static const ScreenRoutines table{strip_rows<Floats>, round_features<Floats>, score_screened<Floats>};
  return &table;
}

}  // namespace mixtide::algorithms::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace mixtide::algorithms::cpu {

const ScreenRoutines* screen_routines_for([[maybe_unused]] const Routines& routines) {
#if HWY_TARGETS & HWY_AVX3
  // Without VNNI, products and their sums compete for the same two ports.
  if (routines.vector_bits == 512)
    return __builtin_cpu_supports("avx512vnni") ? N_AVX3::screen_table<64>() : nullptr;
#endif
#if HWY_TARGETS & HWY_AVX2
  if ((hwy::SupportedTargets() & HWY_AVX2) != 0)
    return routines.vector_bits < 256 ? N_AVX2::screen_table<16>() : N_AVX2::screen_table<32>();
#endif
  return nullptr;
}

}  // namespace mixtide::algorithms::cpu
#endif
