// From scores to posteriors to moments. Included by routines.cpp once for each instruction set.
#if defined(MIXTIDE_CPU_MOMENTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef MIXTIDE_CPU_MOMENTS_INL
#undef MIXTIDE_CPU_MOMENTS_INL
#else
#define MIXTIDE_CPU_MOMENTS_INL
#endif

HWY_BEFORE_NAMESPACE();
namespace mixtide::algorithms::cpu::HWY_NAMESPACE {

/// 2^n exp(r) with |r| <= log(2) / 2, and exp(r) by as much of its Taylor series as the type resolves.
template <class D, class T = hn::TFromD<D>>
HWY_INLINE hn::Vec<D> exponential(D d, hn::Vec<D> x) {
  constexpr bool single = sizeof(T) == 4;
  constexpr int degree = single ? 6 : 12;
  constexpr int mantissa_bits = std::numeric_limits<T>::digits - 1;
  constexpr T shifter = single ? 0x1.8p23 : 0x1.8p52;  // Adding it leaves an integer in the low bits.
  constexpr T ln2_high = single ? 0x1.62e4p-1 : 0x1.62e42fee00000p-1;
  constexpr T ln2_low = single ? 0x1.7f7d1cp-20 : 0x1.a39ef35793c76p-33;
  static constexpr auto terms = [] {
    std::array<double, degree + 1> inverse_factorials{1};
    for (int j = 1; j <= degree; ++j) inverse_factorials[j] = inverse_factorials[j - 1] / j;
    return inverse_factorials;
  }();
  const hn::RebindToUnsigned<D> bits;
  const auto shifted = hn::MulAdd(x, hn::Set(d, T(1.4426950408889634)), hn::Set(d, shifter));
  const auto n = hn::Sub(shifted, hn::Set(d, shifter));
  const auto r = hn::NegMulAdd(n, hn::Set(d, ln2_low), hn::NegMulAdd(n, hn::Set(d, ln2_high), x));
  auto series = hn::Set(d, T(terms[degree]));
  for (int j = degree - 1; j >= 0; --j) series = hn::MulAdd(series, r, hn::Set(d, T(terms[j])));
  const auto power = hn::ShiftLeft<mantissa_bits>(hn::BitCast(bits, shifted));
  return hn::BitCast(d, hn::Add(hn::BitCast(bits, series), power));
}

template <class D>
void exponentiate(float* values, std::size_t count) {
  const D d;
#pragma GCC unroll 2
  for (std::size_t i = 0; i < count; i += lanes<D>)
    hn::Store(exponential(d, hn::Load(d, values + i)), d, values + i);
}

template <class D>
void accumulate_sparse(const float* HWY_RESTRICT slab, const Survivors& survivors, std::size_t components,
                       const float* HWY_RESTRICT means, float* HWY_RESTRICT sums) {
  const D d;
  constexpr std::size_t width = slab_columns<float>;
  constexpr std::size_t vectors = std::min<std::size_t>(width / lanes<D>, 4);
  const auto [starts, rows, posteriors] = survivors;
  for (std::size_t k = 0; k < components; ++k, means += width, sums += 2 * width) {
    const std::size_t begin = starts[k];
    const std::size_t end = starts[k + 1];
    if (begin == end) continue;
    for (std::size_t column = 0; column < width; column += vectors * lanes<D>) {
      hn::Vec<D> mean[vectors], first[vectors], second[vectors];
      for (std::size_t v = 0; v < vectors; ++v) {
        mean[v] = hn::Load(d, means + column + v * lanes<D>);
        first[v] = second[v] = hn::Zero(d);
      }
      for (std::size_t i = begin; i < end; ++i) {
        const float* row = slab + rows[i] * width + column;
        const auto posterior = hn::Set(d, posteriors[i]);
        for (std::size_t v = 0; v < vectors; ++v) {
          const auto below = hn::Sub(mean[v], hn::Load(d, row + v * lanes<D>));
          const auto weighted = hn::Mul(posterior, below);
          first[v] = hn::Sub(first[v], weighted);
          second[v] = hn::MulAdd(weighted, below, second[v]);
        }
      }
      for (std::size_t v = 0; v < vectors; ++v) {
        float* place = sums + column + v * lanes<D>;
        hn::Store(hn::Add(hn::Load(d, place), first[v]), d, place);
        hn::Store(hn::Add(hn::Load(d, place + width), second[v]), d, place + width);
      }
    }
  }
}

template <class D>
void normalise_dense(double* HWY_RESTRICT scores, std::size_t stride, std::size_t components,
                     std::size_t rows, const double* HWY_RESTRICT best, double cut,
                     double* HWY_RESTRICT totals) {
  const D d;
  std::fill_n(totals, rows, 0.0);
  for (std::size_t k = 0; k < components; ++k) {
    double* values = scores + k * stride;
#pragma GCC unroll 4
    for (std::size_t row = 0; row < rows; row += lanes<D>) {
      const auto below = hn::Sub(hn::Load(d, values + row), hn::Load(d, best + row));
      const auto value =
          hn::IfThenElseZero(hn::Ge(below, hn::Set(d, cut)), exponential(d, hn::Max(below, hn::Set(d, cut))));
      hn::Store(value, d, values + row);
      hn::Store(hn::Add(hn::Load(d, totals + row), value), d, totals + row);
    }
  }
  double inverses[max_chunk_rows];
  for (std::size_t row = 0; row < rows; ++row) inverses[row] = 1 / totals[row];
  for (std::size_t k = 0; k < components; ++k) {
    for (std::size_t row = 0; row < rows; ++row) scores[k * stride + row] *= inverses[row];
  }
}

template <class D>
void accumulate_dense(const double* HWY_RESTRICT slab, std::size_t rows, std::size_t columns,
                      const double* HWY_RESTRICT posteriors, std::size_t stride, std::size_t components,
                      double* HWY_RESTRICT sums) {
  const D d;
  constexpr std::size_t width = slab_columns<double>;
  constexpr std::size_t vectors = tile_vectors<D> / 2;
  for (std::size_t top = 0; top < components; top += dense_group) {
    for (std::size_t column = 0; column < columns; column += vectors * lanes<D>) {
      hn::Vec<D> first[dense_group][vectors], second[dense_group][vectors];
      for (std::size_t k = 0; k < dense_group; ++k) {
        for (std::size_t v = 0; v < vectors; ++v) first[k][v] = second[k][v] = hn::Zero(d);
      }
      for (std::size_t row = 0; row < rows; ++row) {
        hn::Vec<D> z[vectors], square[vectors];
        for (std::size_t v = 0; v < vectors; ++v) {
          z[v] = hn::Load(d, slab + row * width + column + v * lanes<D>);
          square[v] = hn::Mul(z[v], z[v]);
        }
        for (std::size_t k = 0; k < dense_group; ++k) {
          const auto posterior = hn::Set(d, posteriors[(top + k) * stride + row]);
          for (std::size_t v = 0; v < vectors; ++v) {
            first[k][v] = hn::MulAdd(posterior, z[v], first[k][v]);
            second[k][v] = hn::MulAdd(posterior, square[v], second[k][v]);
          }
        }
      }
      for (std::size_t k = 0; k < dense_group; ++k) {
        for (std::size_t v = 0; v < vectors; ++v) {
          double* place = sums + (top + k) * 2 * width + column + v * lanes<D>;
          hn::Store(hn::Add(hn::Load(d, place), first[k][v]), d, place);
          hn::Store(hn::Add(hn::Load(d, place + width), second[k][v]), d, place + width);
        }
      }
    }
  }
}

}  // namespace mixtide::algorithms::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
