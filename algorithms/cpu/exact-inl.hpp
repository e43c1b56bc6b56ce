// Float64 arithmetic on rows as stored. Included by routines.cpp once for each instruction set.
#if defined(MIXTIDE_CPU_EXACT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef MIXTIDE_CPU_EXACT_INL
#undef MIXTIDE_CPU_EXACT_INL
#else
#define MIXTIDE_CPU_EXACT_INL
#endif

HWY_BEFORE_NAMESPACE();
namespace mixtide::algorithms::cpu::HWY_NAMESPACE {

/// Sum (x - mean)^2, each term divided by its variance if `Scaled`, in eight logical lanes.
template <class D, bool Scaled, class Stored>
HWY_INLINE double sum_of_squares(const Stored* HWY_RESTRICT row, const double* HWY_RESTRICT mean,
                                 const double* HWY_RESTRICT variance, std::size_t columns) {
  const D d;
  constexpr std::size_t vectors = 8 / lanes<D>;
  hn::Vec<D> sums[vectors];
  for (auto& sum : sums) sum = hn::Zero(d);
  std::size_t column = 0;
  while (column + 8 <= columns) {
    for (auto& sum : sums) {
      const auto gap = hn::Sub(widen(d, row + column), hn::LoadU(d, mean + column));
      if constexpr (Scaled) {
        sum = hn::MulAdd(gap, hn::Div(gap, hn::LoadU(d, variance + column)), sum);
      } else {
        sum = hn::MulAdd(gap, gap, sum);
      }
      column += lanes<D>;
    }
  }
  double rest = 0;
  for (; column < columns; ++column) {
    const double gap = row[column] - mean[column];
    rest += gap * (Scaled ? gap / variance[column] : gap);
  }
  HWY_ALIGN double part[8];
  for (std::size_t v = 0; v < vectors; ++v) hn::Store(sums[v], d, part + v * lanes<D>);
  return ((part[0] + part[4]) + (part[2] + part[6])) + ((part[1] + part[5]) + (part[3] + part[7])) + rest;
}

template <class D>
void distances(const engine::Block& rows, const Matrix& centres, const std::int32_t* labels, double* out) {
  const std::size_t columns = rows.columns;
  visit_values(rows, [&](const auto* values) HWY_ATTR {
    for (std::size_t row = 0; row < rows.rows; ++row) {
      const double* centre = &centres.values[static_cast<std::size_t>(labels[row]) * columns];
      out[row] = sum_of_squares<D, false>(values + row * columns, centre, nullptr, columns);
    }
  });
}

template <class D>
std::int32_t nearest(const engine::Block& row, const Matrix& centres, double& distance) {
  return visit_values(row, [&](const auto* values) HWY_ATTR {
    std::size_t label = 0;
    double least = std::numeric_limits<double>::infinity();
    for (std::size_t k = 0; k < centres.rows; ++k) {
      const double square = sum_of_squares<D, false>(values, centres.row(k).data(), nullptr, row.columns);
      if (square < least) {
        least = square;
        label = k;
      }
    }
    distance = least;
    return static_cast<std::int32_t>(label);
  });
}

template <class D>
double mahalanobis(const engine::Block& row, const double* mean, const double* variance) {
  return visit_values(row, [&](const auto* values) HWY_ATTR {
    return sum_of_squares<D, true>(values, mean, variance, row.columns);
  });
}

template <bool Second, class Stored>
HWY_INLINE void add_moments(const Stored* HWY_RESTRICT row, double weight, const double* HWY_RESTRICT mean,
                            std::size_t columns, double* HWY_RESTRICT first) {
  const hn::ScalableTag<double> d;
  double* second = first + columns;
  std::size_t column = 0;
  for (; column + lanes<decltype(d)> <= columns; column += lanes<decltype(d)>) {
    const auto gap = hn::Sub(widen(d, row + column), hn::LoadU(d, mean + column));
    const auto weighted = hn::Mul(hn::Set(d, weight), gap);
    hn::StoreU(hn::Add(hn::LoadU(d, first + column), weighted), d, first + column);
    // Not fused, like the last columns, whose number depends on the vectors' width.
    if (Second)
      hn::StoreU(hn::Add(hn::LoadU(d, second + column), hn::Mul(weighted, gap)), d, second + column);
  }
  for (; column < columns; ++column) {
    const double gap = row[column] - mean[column];
    first[column] += weight * gap;
    if (Second) second[column] += weight * gap * gap;
  }
}

inline void add_rows(const engine::Block& rows, const Matrix& centres, const std::int32_t* labels,
                     Moments moments, double* sums, std::size_t stride) {
  const std::size_t columns = rows.columns;
  visit_values(rows, [&](const auto* values) HWY_ATTR {
    for (std::size_t row = 0; row < rows.rows; ++row, values += columns) {
      const auto k = static_cast<std::size_t>(labels[row]);
      double* count = sums + k * stride;
      if (rows.weights != nullptr) {
        const double weight = rows.weights[row];
        *count += weight;
        if (moments == Moments::first)
          add_moments<false>(values, weight, centres.row(k).data(), columns, count + 1);
        if (moments == Moments::second)
          add_moments<true>(values, weight, centres.row(k).data(), columns, count + 1);
        continue;
      }
      *count += 1;
      if (moments == Moments::first) add_moments<false>(values, 1, centres.row(k).data(), columns, count + 1);
      if (moments == Moments::second) add_moments<true>(values, 1, centres.row(k).data(), columns, count + 1);
    }
  });
}

inline void add_weighted(const engine::Block& row, double weight, const double* mean, double* sums) {
  *sums += weight;
  visit_values(row, [&](const auto* values)
                        HWY_ATTR { add_moments<true>(values, weight, mean, row.columns, sums + 1); });
}

}  // namespace mixtide::algorithms::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
