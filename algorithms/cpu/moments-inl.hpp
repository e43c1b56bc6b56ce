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

/// Takes the moments of so many vectors of columns, which may go on into the next slab.
template <class D, std::size_t Vectors>
class ColumnMoments {
 public:
  HWY_INLINE ColumnMoments(const SparseMoments& moments, std::size_t column) {
    for (std::size_t v = 0; v < Vectors; ++v) {
      const std::size_t slab = column / width + v * lanes<D> / width;
      const std::size_t within = column % width + v * lanes<D> % width;
      z_[v] = moments.slabs + slab * moments.slab_stride + within;
      means_[v] = moments.means + slab * moments.means_stride + within;
      sums_[v] = moments.sums + slab * moments.sums_stride + within;
    }
  }

  /// A large model's means and sums have left the core's cache since the last chunk, so they are fetched
  /// `lead` components ahead. `listed` must have so many more.
  static constexpr std::size_t lead = 4;
  HWY_INLINE void add(const Survivors& survivors, const std::uint32_t* listed, std::size_t count) const {
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t next = listed[i + lead];
      for (std::size_t v = 0; v < Vectors; v += 16 / lanes<D>) {
        __builtin_prefetch(means_[v] + next * width);
        __builtin_prefetch(sums_[v] + next * 2 * width);
        __builtin_prefetch(sums_[v] + next * 2 * width + width);
      }
      add_component(survivors, listed[i]);
    }
  }

 private:
  static constexpr std::size_t width = slab_columns<float>;

  HWY_INLINE void add_component(const Survivors& survivors, std::size_t k) const {
    const D d;
    const auto [starts, rows, posteriors] = survivors;
    hn::Vec<D> mean[Vectors], first[Vectors], second[Vectors];
    for (std::size_t v = 0; v < Vectors; ++v) {
      mean[v] = hn::Load(d, means_[v] + k * width);
      first[v] = second[v] = hn::Zero(d);
    }
    for (std::size_t i = starts[k]; i < starts[k + 1]; ++i) {
      const auto posterior = hn::Set(d, posteriors[i]);
      for (std::size_t v = 0; v < Vectors; ++v) {
        const auto below = hn::Sub(mean[v], hn::Load(d, z_[v] + rows[i] * width));
        const auto weighted = hn::Mul(posterior, below);
        first[v] = hn::Sub(first[v], weighted);
        second[v] = hn::MulAdd(weighted, below, second[v]);
      }
    }
    for (std::size_t v = 0; v < Vectors; ++v) {
      float* place = sums_[v] + k * 2 * width;
      hn::Store(hn::Add(hn::Load(d, place), first[v]), d, place);
      hn::Store(hn::Add(hn::Load(d, place + width), second[v]), d, place + width);
    }
  }

  const float* z_[Vectors];
  const float* means_[Vectors];
  float* sums_[Vectors];
};

/// The end of nearly every component's rows is mispredicted, so a sweep takes four vectors where it can.
template <class D>
void accumulate_sparse(const SparseMoments& moments, const Survivors& survivors) {
  constexpr std::size_t at_once = 512;
  constexpr std::size_t lead = ColumnMoments<D, 4>::lead;
  std::uint32_t listed[at_once + lead];  // Those with survivors.
  for (std::size_t first = 0; first < moments.components; first += at_once) {
    const std::size_t end = std::min(first + at_once, moments.components);
    std::size_t count = 0;
    for (std::size_t k = first; k < end; ++k) {
      listed[count] = static_cast<std::uint32_t>(k);
      count += survivors.starts[k] != survivors.starts[k + 1] ? 1 : 0;
    }
    std::fill_n(listed + count, lead, static_cast<std::uint32_t>(end - 1));
    std::size_t column = 0;
    for (; column + 2 * lanes<D> < moments.columns; column += 4 * lanes<D>)
      ColumnMoments<D, 4>(moments, column).add(survivors, listed, count);
    if (column < moments.columns) ColumnMoments<D, 2>(moments, column).add(survivors, listed, count);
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
