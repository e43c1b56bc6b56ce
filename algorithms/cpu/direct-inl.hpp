// Float64 arithmetic on a few listed rows. Included by routines.cpp once for each instruction set.
#if defined(MIXTIDE_CPU_DIRECT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef MIXTIDE_CPU_DIRECT_INL
#undef MIXTIDE_CPU_DIRECT_INL
#else
#define MIXTIDE_CPU_DIRECT_INL
#endif

HWY_BEFORE_NAMESPACE();
namespace mixtide::algorithms::cpu::HWY_NAMESPACE {

/// Rows that share each load of a mean. Every sum has eight logical lanes, so narrow vectors allow fewer.
template <class D>
inline constexpr std::size_t direct_rows = std::max<std::size_t>(lanes<D>* lanes<D> / 16, 1);

/// Wide rows outgrow a core's cache, and several at a time are more than the processor follows by itself.
HWY_INLINE void fetch_ahead(const void* place) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(place) +
                                                   512));  // NOLINT(performance-no-int-to-ptr)
}

template <class D, bool Scaled, std::size_t Count, class Stored>
HWY_INLINE void square_tile(const Stored* const* rows, const double* HWY_RESTRICT means,
                            const double* HWY_RESTRICT scales, std::size_t columns, double* out,
                            std::size_t stride) {
  const D d;
  constexpr std::size_t height = direct_rows<D>;
  constexpr std::size_t vectors = 8 / lanes<D>;
  hn::Vec<D> sums[Count * height * vectors];
#pragma GCC unroll 32
  for (std::size_t i = 0; i < Count * height * vectors; ++i) sums[i] = hn::Zero(d);
  const std::size_t whole = columns - columns % 8;
  for (std::size_t first = 0; first < whole; first += 8) {
#pragma GCC unroll 8
    for (std::size_t v = 0; v < vectors; ++v) {
      const std::size_t column = first + v * lanes<D>;
      hn::Vec<D> x[height];
#pragma GCC unroll 4
      for (std::size_t r = 0; r < height; ++r) {
        if (v == 0) fetch_ahead(rows[r] + column);
        x[r] = widen(d, rows[r] + column);
      }
#pragma GCC unroll 4
      for (std::size_t k = 0; k < Count; ++k) {
        const auto mean = hn::LoadU(d, means + k * columns + column);
        const auto scale = Scaled ? hn::LoadU(d, scales + k * columns + column) : mean;
#pragma GCC unroll 4
        for (std::size_t r = 0; r < height; ++r) {
          const auto gap = hn::Sub(x[r], mean);
          auto& sum = sums[(k * height + r) * vectors + v];
          sum = hn::MulAdd(gap, Scaled ? hn::Mul(gap, scale) : gap, sum);
        }
      }
    }
  }
  HWY_ALIGN double parts[Count * height * 8];
#pragma GCC unroll 32
  for (std::size_t i = 0; i < Count * height * vectors; ++i) hn::Store(sums[i], d, parts + i * lanes<D>);
#pragma GCC unroll 1
  for (std::size_t i = 0; i < Count * height; ++i) {
    const std::size_t k = i / height;
    double rest = 0;
    for (std::size_t column = whole; column < columns; ++column) {
      const double gap = rows[i % height][column] - means[k * columns + column];
      rest += gap * (Scaled ? gap * scales[k * columns + column] : gap);
    }
    const double* part = parts + 8 * i;
    out[k * stride + i % height] =
        ((part[0] + part[4]) + (part[2] + part[6])) + ((part[1] + part[5]) + (part[3] + part[7])) + rest;
  }
}

template <class D, bool Scaled, class Stored>
HWY_INLINE void squares_as(const Stored* values, std::span<const std::uint32_t> listed, const Matrix& means,
                           const double* scales, double* out, std::size_t stride) {
  const std::size_t columns = means.columns;
  for (std::size_t top = 0; top < listed.size(); top += direct_rows<D>) {
    const Stored* rows[direct_rows<D>];
    for (std::size_t r = 0; r < direct_rows<D>; ++r)
      rows[r] = values + listed[std::min(top + r, listed.size() - 1)] * columns;
    for (std::size_t k = 0; k < means.rows; k += 4) {
      const double* mean = means.row(k).data();
      const double* scale = Scaled ? scales + k * columns : nullptr;
      double* place = out + k * stride + top;
      const std::size_t left = means.rows - k;
      if (left == 1) square_tile<D, Scaled, 1>(rows, mean, scale, columns, place, stride);
      if (left == 2) square_tile<D, Scaled, 2>(rows, mean, scale, columns, place, stride);
      if (left == 3) square_tile<D, Scaled, 3>(rows, mean, scale, columns, place, stride);
      if (left >= 4) square_tile<D, Scaled, 4>(rows, mean, scale, columns, place, stride);
    }
  }
}

template <class D>
void direct_squares(const engine::Block& block, std::span<const std::uint32_t> listed, const Matrix& means,
                    const double* scales, double* out, std::size_t stride) {
  visit_values(block, [&](const auto* values) HWY_ATTR {
    if (scales != nullptr) return squares_as<D, true>(values, listed, means, scales, out, stride);
    return squares_as<D, false>(values, listed, means, scales, out, stride);
  });
}

/// Adds the rows in their order to `Vectors` vectors of columns, from `column` on.
template <bool Second, std::size_t Vectors, class Stored>
HWY_INLINE void moment_tile(std::span<const Stored* const> rows, const double* HWY_RESTRICT shares,
                            std::span<const double> mean, std::size_t column, double* HWY_RESTRICT first) {
  const hn::ScalableTag<double> d;
  constexpr std::size_t step = lanes<decltype(d)>;
  hn::Vec<decltype(d)> centres[Vectors], sums[Vectors], squares[Vectors];
  for (std::size_t v = 0; v < Vectors; ++v) {
    centres[v] = hn::LoadU(d, mean.data() + column + v * step);
    sums[v] = squares[v] = hn::LoadU(d, first + column + v * step);
    if (Second) squares[v] = hn::LoadU(d, first + mean.size() + column + v * step);
  }
  for (std::size_t r = 0; r < rows.size(); ++r) {
    const auto share = hn::Set(d, shares[r]);
    for (std::size_t v = 0; v < Vectors; ++v) {
      const Stored* values = rows[r] + column + v * step;
      if (Vectors > 1 && v * step % 8 == 0) fetch_ahead(values);
      const auto gap = hn::Sub(widen(d, values), centres[v]);
      sums[v] = hn::MulAdd(share, gap, sums[v]);
      squares[v] = hn::MulAdd(hn::Mul(share, gap), gap, squares[v]);
    }
  }
  for (std::size_t v = 0; v < Vectors; ++v) {
    hn::StoreU(sums[v], d, first + column + v * step);
    if (Second) hn::StoreU(squares[v], d, first + mean.size() + column + v * step);
  }
}

/// Vectors serve whole multiples of eight columns, so the same ones are fused whatever their width.
template <bool Second, class Stored>
HWY_INLINE void moments_as(const Stored* values, std::span<const std::uint32_t> listed, const double* shares,
                           std::span<const double> mean, double* HWY_RESTRICT first) {
  constexpr std::size_t step = lanes<hn::ScalableTag<double>>;
  constexpr std::size_t most_rows = 12;
  const std::size_t columns = mean.size();
  const std::size_t whole = columns - columns % 8;
  for (std::size_t top = 0; top < listed.size(); top += most_rows, shares += most_rows) {
    const Stored* starts[most_rows];
    const std::span<const Stored* const> rows(starts, std::min(most_rows, listed.size() - top));
    for (std::size_t r = 0; r < rows.size(); ++r) starts[r] = values + listed[top + r] * columns;
    std::size_t column = 0;
    for (; column + 4 * step <= whole; column += 4 * step)
      moment_tile<Second, 4>(rows, shares, mean, column, first);
    for (; column < whole; column += step) moment_tile<Second, 1>(rows, shares, mean, column, first);
    for (; column < columns; ++column) {
      for (std::size_t r = 0; r < rows.size(); ++r) {
        const double gap = rows[r][column] - mean[column];
        first[column] += shares[r] * gap;
        if (Second) first[columns + column] += shares[r] * gap * gap;
      }
    }
  }
}

inline void direct_moments(const engine::Block& block, std::span<const std::uint32_t> listed,
                           const double* shares, std::span<const double> mean, Moments moments,
                           double* first) {
  visit_values(block, [&](const auto* values) HWY_ATTR {
    if (moments == Moments::second) return moments_as<true>(values, listed, shares, mean, first);
    return moments_as<false>(values, listed, shares, mean, first);
  });
}

inline void reciprocals(std::span<const double> values, double* HWY_RESTRICT out) {
  for (std::size_t i = 0; i < values.size(); ++i) out[i] = 1 / values[i];
}

}  // namespace mixtide::algorithms::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
