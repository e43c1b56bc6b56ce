// Logarithms, exponentials and losses. Included by swap_routines.cpp for each instruction set.
#if defined(MIXTIDE_CPU_SWAP_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef MIXTIDE_CPU_SWAP_MATH_INL
#undef MIXTIDE_CPU_SWAP_MATH_INL
#else
#define MIXTIDE_CPU_SWAP_MATH_INL
#endif

HWY_BEFORE_NAMESPACE();
namespace mixtide::algorithms::cpu::HWY_NAMESPACE {

/// For x of 1 or more: n log 2 + 2 atanh(s), with |s| below 0.172.
template <class D>
HWY_INLINE hn::Vec<D> logarithm(D d, hn::Vec<D> x) {
  const hn::RebindToUnsigned<D> bits;
  const auto root_half = hn::BitCast(bits, hn::Set(d, 0.7071067811865476));
  const auto power = hn::ShiftRight<52>(hn::Sub(hn::BitCast(bits, x), root_half));
  const auto mantissa = hn::BitCast(d, hn::Sub(hn::BitCast(bits, x), hn::ShiftLeft<52>(power)));
  const auto shifter = hn::Set(d, 0x1p52);
  const auto n = hn::Sub(hn::Or(hn::BitCast(d, power), shifter), shifter);
  const auto s = hn::Div(hn::Sub(mantissa, hn::Set(d, 1.0)), hn::Add(mantissa, hn::Set(d, 1.0)));
  auto series = hn::Set(d, 2.0 / 19);
  for (int j = 17; j >= 1; j -= 2) series = hn::MulAdd(series, hn::Mul(s, s), hn::Set(d, 2.0 / j));
  return hn::MulAdd(n, hn::Set(d, 0.6931471805599453), hn::Mul(s, series));
}

/// `total` plus exp(x - top) for so many vectors x, swap_rows apart and none above `top`. Each is 2^n times a
/// minimax polynomial for 2^r, right to 2e-7. They go in step, since each is one long chain of operations.
template <std::size_t Count, class D>
HWY_INLINE hn::Vec<D> add_exponentials(D d, const float* values, hn::Vec<D> top, hn::Vec<D> total) {
  const hn::RebindToUnsigned<D> bits;
  const auto log2_e = hn::Set(d, 1.44269504F);
  const auto shifter = hn::Set(d, 0x1.8p23F);
  hn::Vec<D> r[Count], shifted[Count], series[Count];
  for (std::size_t i = 0; i < Count; ++i)
    r[i] = hn::Max(hn::Sub(hn::Load(d, values + i * swap_rows), top), hn::Set(d, -64.0F));
  for (std::size_t i = 0; i < Count; ++i) shifted[i] = hn::MulAdd(r[i], log2_e, shifter);
  for (std::size_t i = 0; i < Count; ++i) r[i] = hn::MulAdd(r[i], log2_e, hn::Sub(shifter, shifted[i]));
  for (auto& one : series) one = hn::Set(d, 0.00132647273F);
#pragma GCC unroll 5
  for (const float term : {0.00967151299F, 0.0555073358F, 0.240222424F, 0.693147004F, 1.0F}) {
    for (std::size_t i = 0; i < Count; ++i) series[i] = hn::MulAdd(series[i], r[i], hn::Set(d, term));
  }
  for (std::size_t i = 0; i < Count; ++i) {
    const auto power = hn::ShiftLeft<23>(hn::BitCast(bits, shifted[i]));
    total = hn::Add(total, hn::BitCast(d, hn::Add(hn::BitCast(bits, series[i]), power)));
  }
  return total;
}

template <class D>
void losses_of_labels(const double* joint, std::size_t classes, const double* labelled, double* losses) {
  const D d;
  const auto one = hn::Set(d, 1.0);
  for (std::size_t at = 0; at < swap_rows; at += lanes<D>) {
    auto best = hn::LoadU(d, joint + at);
    auto rest = hn::Zero(d);  // What the other classes have, as a multiple of the best one's.
    for (std::size_t c = 1; c < classes; ++c) {
      const auto next = hn::LoadU(d, joint + c * swap_rows + at);
      const auto apart = hn::Min(hn::Abs(hn::Sub(next, best)), hn::Set(d, 700.0));
      const auto ratio = exponential(d, hn::Neg(apart));
      rest = hn::IfThenElse(hn::Gt(next, best), hn::MulAdd(rest, ratio, ratio), hn::Add(rest, ratio));
      best = hn::Max(best, next);
    }
    const auto total = hn::Add(one, rest);
    const auto rounded_away = hn::Div(hn::Sub(rest, hn::Sub(total, one)), total);
    const auto behind = hn::Sub(best, hn::LoadU(d, labelled + at));
    hn::StoreU(hn::Add(behind, hn::Add(logarithm(d, total), rounded_away)), d, losses + at);
  }
}

}  // namespace mixtide::algorithms::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
