// Highway compiles this file once for each instruction set.
#include "cpu/list_routines.hpp"

#include <algorithm>
#include <type_traits>

#include "cpu/matrix_routines.hpp"

#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#endif
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/list_routines.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/chunk-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace mixtide::algorithms::cpu::HWY_NAMESPACE {

/// Vectors that make up the logical lanes, and rows that share each load of weights.
template <class D>
inline constexpr std::size_t list_parts = list_lanes / lanes<D>;
template <class D>
inline constexpr std::size_t list_height = list_parts<D> == 1 ? list_tile : 4;

inline void frame_block(const engine::Block& block, const Frame& frame, FramedRows out) {
  const std::size_t columns = block.columns;
  visit_values(block, [&](const auto* values) HWY_ATTR {
    for (std::size_t row = 0; row < block.rows; ++row) {
      frame_values(values + row * columns, frame.centre.data(), frame.scale.data(), columns,
                   out.values + row * list_pitch(columns));
    }
  });
}

#if HWY_TARGET != HWY_SCALAR
/// Adds the upper half of the logical lanes to the lower, until four are left.
template <class D>
HWY_INLINE hn::Vec128<float> fold_lanes(D /*d*/, const hn::Vec<D>* parts) {
  if constexpr (lanes<D> == 4) {
    return hn::Add(hn::Add(parts[0], parts[2]), hn::Add(parts[1], parts[3]));
  } else if constexpr (lanes<D> == 8) {
    const hn::Half<D> half;
    const auto eight = hn::Add(parts[0], parts[1]);
    return hn::Add(hn::LowerHalf(half, eight), hn::UpperHalf(half, eight));
  } else {
    const hn::Half<D> half;
    const hn::Vec<hn::Half<D>> halves[] = {hn::LowerHalf(half, parts[0]), hn::UpperHalf(half, parts[0])};
    return fold_lanes(half, halves);
  }
}
#endif

/// The totals of four rows' logical lanes.
template <class D>
HWY_INLINE void store_totals(D d, const hn::Vec<D>* sums, float* out) {
  constexpr std::size_t parts = list_parts<D>;
#if HWY_TARGET == HWY_SCALAR
  for (std::size_t r = 0; r < 4; ++r) {
    auto total = hn::Zero(d);
    for (std::size_t v = 0; v < parts; ++v) total = hn::Add(total, sums[r * parts + v]);
    out[r] = hn::GetLane(total);
  }
#else
  const hn::Full128<float> four;
  const auto pair = [&](std::size_t r) HWY_ATTR {
    const auto a = fold_lanes(d, sums + r * parts);
    const auto b = fold_lanes(d, sums + (r + 1) * parts);
    return hn::Add(hn::InterleaveLower(four, a, b), hn::InterleaveUpper(four, a, b));
  };
  const auto low = pair(0);
  const auto high = pair(2);
  hn::StoreU(hn::Add(hn::ConcatLowerLower(four, high, low), hn::ConcatUpperUpper(four, high, low)), four,
             out);
#endif
}

template <class D, bool Triangle>
void listed_squares(FramedRows framed, std::span<const std::uint16_t> listed,
                    const float* HWY_RESTRICT weights, float* HWY_RESTRICT out) {
  const D d;
  constexpr std::size_t parts = list_parts<D>;
  constexpr std::size_t height = list_height<D>;
  const std::size_t pitch = list_pitch(framed.columns);
  for (std::size_t top = 0; top < listed.size(); top += height) {
    const float* rows[height];
#pragma GCC unroll 8
    for (std::size_t r = 0; r < height; ++r)
      rows[r] = framed.values + listed[std::min(top + r, listed.size() - 1)] * pitch;
    hn::Vec<D> sums[height * parts];
#pragma GCC unroll 16
    for (std::size_t i = 0; i < height * parts; ++i) sums[i] = hn::Zero(d);

    [[maybe_unused]] const float* next = weights;
    for (std::size_t first = 0; first < pitch; first += list_lanes) {
      hn::Vec<D> y[height * parts];
      if constexpr (Triangle) {
#pragma GCC unroll 16
        for (std::size_t i = 0; i < height * parts; ++i) y[i] = hn::Load(d, next + i % parts * lanes<D>);
        next += list_lanes;
        const std::size_t depth = std::min(first + list_lanes, framed.columns);
        for (std::size_t e = 0; e < depth; ++e, next += list_lanes) {
#pragma GCC unroll 16
          for (std::size_t i = 0; i < height * parts; ++i)
            y[i] = hn::MulAdd(hn::Load(d, next + i % parts * lanes<D>), hn::Set(d, rows[i / parts][e]), y[i]);
        }
      }
#pragma GCC unroll 16
      for (std::size_t i = 0; i < height * parts; ++i) {
        if constexpr (!Triangle) {
          const std::size_t at = first + i % parts * lanes<D>;
          y[i] = hn::MulAdd(hn::Load(d, weights + at), hn::Load(d, rows[i / parts] + at),
                            hn::Load(d, weights + pitch + at));
        }
        sums[i] = hn::MulAdd(y[i], y[i], sums[i]);
      }
    }
#pragma GCC unroll 2
    for (std::size_t r = 0; r < height; r += 4) store_totals(d, sums + r * parts, out + top + r);
  }
}

template <class D, std::size_t Vectors>
HWY_INLINE void moment_band(const float* HWY_RESTRICT values, std::size_t pitch,
                            std::span<const std::uint32_t> listed, const float* HWY_RESTRICT shares,
                            const float* HWY_RESTRICT means, float* HWY_RESTRICT out) {
  const D d;
  hn::Vec<D> mean[Vectors], first[Vectors], second[Vectors];
#pragma GCC unroll 4
  for (std::size_t v = 0; v < Vectors; ++v) {
    mean[v] = hn::Load(d, means + v * lanes<D>);
    first[v] = second[v] = hn::Zero(d);
  }
  for (std::size_t i = 0; i < listed.size(); ++i) {
    const float* row = values + listed[i] * pitch;
    const auto share = hn::Set(d, shares[i]);
#pragma GCC unroll 4
    for (std::size_t v = 0; v < Vectors; ++v) {
      const auto below = hn::Sub(mean[v], hn::Load(d, row + v * lanes<D>));
      const auto weighted = hn::Mul(share, below);
      first[v] = hn::Sub(first[v], weighted);
      second[v] = hn::MulAdd(weighted, below, second[v]);
    }
  }
#pragma GCC unroll 4
  for (std::size_t v = 0; v < Vectors; ++v) {
    hn::Store(first[v], d, out + v * lanes<D>);
    hn::Store(second[v], d, out + pitch + v * lanes<D>);
  }
}

template <class D>
void listed_moments(FramedRows rows, std::span<const std::uint32_t> listed, const float* shares,
                    const float* mean, float* out) {
  const std::size_t pitch = list_pitch(rows.columns);
  std::size_t at = 0;
  for (; at + 4 * lanes<D> <= pitch; at += 4 * lanes<D>)
    moment_band<D, 4>(rows.values + at, pitch, listed, shares, mean + at, out + at);
  for (; at < pitch; at += lanes<D>)
    moment_band<D, 1>(rows.values + at, pitch, listed, shares, mean + at, out + at);
}

template <class D>
void listed_residuals(const double* HWY_RESTRICT rows, std::size_t columns,
                      std::span<const std::uint32_t> listed, const double* HWY_RESTRICT shares,
                      const double* HWY_RESTRICT mean, double* HWY_RESTRICT first,
                      double* HWY_RESTRICT residuals) {
  const D d;
  for (std::size_t i = 0; i < listed.size(); ++i) {
    const auto share = hn::Set(d, shares[i]);
    const std::size_t row = listed[i] * pitch_for<double>(columns);
    for (std::size_t at = 0; at < columns; at += lanes<D>) {
      const auto gap = hn::Sub(hn::Load(d, rows + row + at), hn::Load(d, mean + at));
      hn::Store(hn::MulAdd(share, gap, hn::Load(d, first + at)), d, first + at);
      hn::Store(hn::MulAdd(share, gap, hn::Load(d, residuals + row + at)), d, residuals + row + at);
    }
  }
}

template <std::size_t Bytes>
const ListRoutines* list_table() {
  using Floats = hn::CappedTag<float, Bytes / 4>;
  static const ListRoutines table{frame_block, listed_squares<Floats, false>, listed_squares<Floats, true>,
                                  listed_moments<Floats>, listed_residuals<hn::CappedTag<double, Bytes / 8>>};
  return &table;
}

const ListRoutines* widest_list_table() { return list_table<64>(); }

}  // namespace mixtide::algorithms::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mixtide::algorithms::cpu {

HWY_EXPORT(widest_list_table);

const ListRoutines& list_routines_for([[maybe_unused]] const Routines& routines) {
#if HWY_TARGETS & HWY_AVX2
  if (routines.vector_bits < 512 && (hwy::SupportedTargets() & HWY_AVX2) != 0) {
    return routines.vector_bits < 256 ? *N_AVX2::list_table<16>() : *N_AVX2::widest_list_table();
  }
#endif
  return *HWY_DYNAMIC_DISPATCH(widest_list_table)();
}

}  // namespace mixtide::algorithms::cpu
#endif
