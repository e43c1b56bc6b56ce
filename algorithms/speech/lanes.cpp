// Highway compiles this file once for each instruction set.
#include "speech/lanes.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "cpu/routines.hpp"

#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#endif
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "speech/lanes.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace mixtide::algorithms::speech::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <std::size_t Cap>
struct Vectors {
  using D = hn::CappedTag<double, Cap>;
  using Bits = hn::RebindToUnsigned<D>;
  using V = hn::Vec<D>;
  static constexpr std::size_t lanes = hn::MaxLanes(D());

  // log 2 in two parts. The first has 32 bits, so its product with an exponent is exact.
  static constexpr double ln2_high = 0x1.62e42fee00000p-1;
  static constexpr double ln2_low = 0x1.a39ef35793c76p-33;

  static HWY_INLINE V all(double value) { return hn::Set(D(), value); }
  static HWY_INLINE V get(const double* array, std::size_t i) { return hn::Load(D(), array + i * lanes); }
  static HWY_INLINE void put(double* array, std::size_t i, V value) {
    hn::Store(value, D(), array + i * lanes);
  }

  /// portable_log() for normal numbers above 0.
  static HWY_INLINE V log(V x) {
    const auto root_half = hn::Set(Bits(), 0x3fe6a09e667f3bcdULL);
    const auto shifted = hn::BitCast(Bits(), x) + (hn::BitCast(Bits(), all(1)) - root_half);
    const V exponent =
        hn::Or(hn::BitCast(D(), hn::ShiftRight<52>(shifted)), all(0x1p52)) - all(0x1p52 + 1023);
    const V f = hn::BitCast(D(), hn::And(shifted, hn::Set(Bits(), (1ULL << 52) - 1)) + root_half) - all(1);
    const V s = f / (all(2) + f);
    const V square = s * s;
    V series = all(2.0 / 23);
#pragma GCC unroll 10
    for (int n = 21; n >= 3; n -= 2) series = hn::MulAdd(series, square, all(2.0 / n));
    return exponent * all(ln2_high) + (f - (s * (f - series * square) - exponent * all(ln2_low)));
  }

  /// For x from -700 to 0.
  static HWY_INLINE V exp(V x) {
    const V rounder = all(0x1.8p52 + 1023);
    const V biased = hn::MulAdd(x, all(1.4426950408889634), rounder);
    const V n = biased - rounder;
    const V r = (x - n * all(ln2_high)) - n * all(ln2_low);
    V series = all(1);
#pragma GCC unroll 14
    for (int j = 14; j >= 1; --j) series = hn::MulAdd(series, r * all(1.0 / j), all(1));
    return series * hn::BitCast(D(), hn::ShiftLeft<52>(hn::BitCast(Bits(), biased)));
  }

  struct Complex {
    V re, im;
  };
  static HWY_INLINE Complex get_point(const double* z, std::size_t i) {
    return {get(z, 2 * i), get(z, 2 * i + 1)};
  }
  static HWY_INLINE void put_point(double* z, std::size_t i, V re, V im) {
    put(z, 2 * i, re);
    put(z, 2 * i + 1, im);
  }
  static HWY_INLINE Complex root(const CepstralPlan& plan, std::size_t k) {
    return {all(plan.cosines[k]), all(plan.sines[k])};
  }
  static HWY_INLINE Complex times(Complex a, Complex b) {
    return {hn::NegMulAdd(a.im, b.im, a.re * b.re), hn::MulAdd(a.re, b.im, a.im * b.re)};
  }

  /// Joins four transforms of length `quarter`, at one frequency. Their twiddles have been applied.
  static HWY_INLINE void butterfly(double* z, std::size_t i, std::size_t quarter, Complex b, Complex c,
                                   Complex d) {
    const Complex a = get_point(z, i);
    const Complex even{a.re + b.re, a.im + b.im}, odd{a.re - b.re, a.im - b.im};
    const Complex sum{c.re + d.re, c.im + d.im}, difference{c.re - d.re, c.im - d.im};
    put_point(z, i, even.re + sum.re, even.im + sum.im);
    put_point(z, i + quarter, odd.re + difference.im, odd.im - difference.re);
    put_point(z, i + 2 * quarter, even.re - sum.re, even.im - sum.im);
    put_point(z, i + 3 * quarter, odd.re - difference.im, odd.im + difference.re);
  }

  /// In place, of points / 2 complex values in bit-reversed order: radix 4, decimated in time.
  static void fourier(const CepstralPlan& plan, double* z) {
    const std::size_t size = plan.framing.points / 2;
    const bool odd_power = std::countr_zero(size) % 2 == 1;
    for (std::size_t i = 0; odd_power && i < size; i += 2) {
      const Complex a = get_point(z, i), b = get_point(z, i + 1);
      put_point(z, i, a.re + b.re, a.im + b.im);
      put_point(z, i + 1, a.re - b.re, a.im - b.im);
    }
    for (std::size_t quarter = odd_power ? 2 : 1; quarter < size; quarter *= 4) {
      for (std::size_t i = 0; i < size; i += 4 * quarter) {
        butterfly(z, i, quarter, get_point(z, i + quarter), get_point(z, i + 2 * quarter),
                  get_point(z, i + 3 * quarter));
      }
      const std::size_t step = size / (2 * quarter);
      for (std::size_t k = 1; k < quarter; ++k) {
        const Complex once = root(plan, k * step), twice = root(plan, 2 * k * step);
        const Complex thrice = root(plan, 3 * k * step);
        for (std::size_t i = k; i < size; i += 4 * quarter) {
          butterfly(z, i, quarter, times(get_point(z, i + quarter), twice),
                    times(get_point(z, i + 2 * quarter), once), times(get_point(z, i + 3 * quarter), thrice));
        }
      }
    }
  }

  /// Of the real signal whose even and odd samples were the two parts of the transform's input.
  static void magnitudes(const CepstralPlan& plan, const double* z, double* out) {
    const std::size_t size = plan.framing.points / 2;
    for (std::size_t k = 0; k <= size / 2; ++k) {
      const Complex a = get_point(z, k), b = get_point(z, (size - k) & (size - 1));
      const Complex even{a.re + b.re, a.im - b.im};
      const Complex odd = times({a.im + b.im, b.re - a.re}, root(plan, k));
      const Complex low{even.re + odd.re, even.im + odd.im}, high{even.re - odd.re, even.im - odd.im};
      put(out, k, hn::Sqrt(hn::MulAdd(low.re, low.re, low.im * low.im)));
      put(out, size - k, hn::Sqrt(hn::MulAdd(high.re, high.re, high.im * high.im)));
    }
  }

  /// Removes the offset, pre-emphasises and applies the window. Returns the log energy.
  static HWY_INLINE V prepare(const CepstralPlan& plan, const double* x, double& carry, double* z) {
    const Framing framing = plan.framing;
    V sum = all(0);
    for (std::size_t i = 0; i < framing.window; ++i) sum = sum + get(x, i);
    const V offset = sum * all(1 / static_cast<double>(framing.points));

    double carries[lanes + 1] = {carry};
    hn::StoreU(get(x, framing.shift - 1) - offset, D(), carries + 1);
    carry = carries[lanes];
    V previous = hn::LoadU(D(), carries);
    V energy = all(0);
    const V emphasis = all(plan.pre_emphasis);
    const std::uint32_t* places = plan.places.data();
    const double* window = plan.window.data();
    for (std::size_t i = 0; i < framing.window; ++i) {
      const V sample = get(x, i) - offset;
      energy = hn::MulAdd(sample, sample, energy);
      put(z, places[i], hn::NegMulAdd(emphasis, previous, sample) * all(window[i]));
      previous = sample;
    }
    for (std::size_t i = framing.window; i < framing.points; ++i) put(z, places[i], all(0));
    return log(hn::Max(energy, all(1)));
  }

  static HWY_INLINE V weighted_sum(const double* weights, const double* values, std::size_t count) {
    V sum = all(0);
    for (std::size_t i = 0; i < count; ++i) sum = hn::MulAdd(all(weights[i]), get(values, i), sum);
    return sum;
  }

  static HWY_INLINE void put_column(V values, double* first, std::size_t stride) {
    HWY_ALIGN double each[lanes];
    put(each, 0, values);
    for (std::size_t lane = 0; lane < lanes; ++lane) first[lane * stride] = each[lane];
  }

  static void cepstra(const CepstralPlan& plan, FrameRun& run) {
    const Framing framing = plan.framing;
    const std::size_t filters = plan.filters.size();
    double* const x = run.work;
    double* const z = x + framing.window * lanes;
    double* const spectrum = z + framing.points * lanes;
    double* const bands = spectrum + (framing.points / 2 + 1) * lanes;
    for (std::size_t frame = 0; frame < run.frames; frame += lanes) {
      const float* samples = run.samples + frame * framing.shift;
      for (std::size_t i = 0; i < framing.window; ++i) {
        HWY_ALIGN float each[lanes];
        for (std::size_t lane = 0; lane < lanes; ++lane) each[lane] = samples[lane * framing.shift + i];
        put(x, i, hn::PromoteTo(D(), hn::Load(hn::Rebind<float, D>(), each)));
      }
      const V energy = prepare(plan, x, run.carry, z);
      hn::StoreU(energy, D(), run.energies + frame);
      fourier(plan, z);
      magnitudes(plan, z, spectrum);

      const double* weights = plan.weights.data();
      for (std::size_t j = 0; j < filters; weights += plan.filters[j++].bins)
        put(bands, j,
            weighted_sum(weights, spectrum + plan.filters[j].first_bin * lanes, plan.filters[j].bins));
      for (std::size_t j = 0; j < filters; ++j)
        put(bands, j, log(hn::Max(get(bands, j), all(std::numeric_limits<double>::epsilon()))));

      double* row = run.statics + frame * plan.columns;
      for (std::size_t i = 0; i < plan.cepstra; ++i)
        put_column(weighted_sum(&plan.transform[i * filters], bands, filters), row + i, plan.columns);
      if (plan.columns > plan.cepstra) put_column(energy, row + plan.cepstra, plan.columns);
    }
  }

  static HWY_INLINE V score(const Parabola& parabola, V x) {
    const V distance = x - all(parabola.mean);
    return all(parabola.peak) + all(parabola.curvature) * (distance * distance);
  }

  static void posteriors(const std::array<Parabola, 2>& mixture, const double* values, std::size_t count,
                         double* second, double* log_likelihoods) {
    for (std::size_t i = 0; i < count; i += lanes) {
      const V x = hn::LoadU(D(), values + i);
      const V a = score(mixture[0], x), b = score(mixture[1], x);
      const V lesser = exp(hn::Max(hn::Neg(hn::Abs(a - b)), all(-600)));
      const V total = all(1) + lesser;
      hn::StoreU(hn::IfThenElse(b > a, all(1), lesser) / total, D(), second + i);
      hn::StoreU(hn::Max(a, b) + log(total), D(), log_likelihoods + i);
    }
  }

  static constexpr LaneRoutines table{cepstra, posteriors};
};

const LaneRoutines* widest_lanes() { return &Vectors<most_lanes>::table; }
#if HWY_TARGET == HWY_AVX2
const LaneRoutines* two_lanes() { return &Vectors<2>::table; }
#endif

}  // namespace mixtide::algorithms::speech::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mixtide::algorithms::speech {

HWY_EXPORT(widest_lanes);

const LaneRoutines& lane_routines() {
  [[maybe_unused]] const std::size_t bits = cpu::default_routines().vector_bits;
#if HWY_TARGETS & HWY_AVX2
  if (bits < 512 && (hwy::SupportedTargets() & HWY_AVX2) != 0)
    return bits < 256 ? *N_AVX2::two_lanes() : *N_AVX2::widest_lanes();
#endif
  return *HWY_DYNAMIC_DISPATCH(widest_lanes)();
}

}  // namespace mixtide::algorithms::speech
#endif
