// Highway compiles this file once for each instruction set.
#include "cpu/matrix_routines.hpp"

#include <algorithm>
#include <type_traits>

#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#endif
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matrix_routines.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/chunk-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace mixtide::algorithms::cpu::HWY_NAMESPACE {

/// Adds the squares of `Height` values of P z + q, from the one numbered `top` on. Returns the next weights.
template <class D, std::size_t Height, class T = hn::TFromD<D>>
HWY_INLINE const T* add_triangle_rows(const T* HWY_RESTRICT panel, std::size_t top,
                                      const T* HWY_RESTRICT weights, hn::Vec<D>* HWY_RESTRICT squares) {
  const D d;
  constexpr std::size_t vectors = tile_vectors<D>;
  hn::Vec<D> y[Height][vectors];
#pragma GCC unroll 24
  for (std::size_t i = 0; i < Height * vectors; ++i)
    y[i / vectors][i % vectors] = hn::Set(d, weights[i / vectors]);
  weights += Height;
  const auto add_column = [&](std::size_t first) HWY_ATTR {
    hn::Vec<D> z[vectors];
#pragma GCC unroll 4
    for (std::size_t v = 0; v < vectors; ++v) z[v] = hn::Load(d, panel + v * lanes<D>);
#pragma GCC unroll 6
    for (std::size_t i = 0; i < Height; ++i) {
      if (i < first) continue;
      const auto p = hn::Set(d, *weights++);
#pragma GCC unroll 4
      for (std::size_t v = 0; v < vectors; ++v) y[i][v] = hn::MulAdd(p, z[v], y[i][v]);
    }
    panel += panel_rows<D>;
  };
#pragma GCC unroll 2
  for (std::size_t e = 0; e < top; ++e) add_column(0);
#pragma GCC unroll 6
  for (std::size_t i = 0; i < Height; ++i) {
    add_column(i);
#pragma GCC unroll 4
    for (std::size_t v = 0; v < vectors; ++v) squares[v] = hn::MulAdd(y[i][v], y[i][v], squares[v]);
  }
  return weights;
}

template <class D, class T = hn::TFromD<D>>
void score_triangles(const ChunkView<T>& view, const T* weights, std::size_t components, T* scores,
                     std::size_t stride, T* best) {
  const D d;
  const ChunkView<T> chunk = view;
  const std::size_t size = triangle_weights(chunk.columns);
  const std::size_t step = groups_in_cache(size * sizeof(T));
  const auto huge = hn::Set(d, T(1e37));
  Prefetcher prefetcher(chunk.upcoming, components * chunk.rows / panel_rows<D>);
  for (std::size_t first = 0; first < components; first += step) {
    for (std::size_t row = 0; row < chunk.rows; row += panel_rows<D>) {
      const T* panel = panel_at(chunk, row);
      for (std::size_t k = first; k < std::min(first + step, components); ++k) {
        prefetcher.advance();
        hn::Vec<D> squares[tile_vectors<D>];
        for (auto& square : squares) square = hn::Zero(d);
        const T* next = weights + k * size;
        std::size_t top = 0;
        for (; top < chunk.columns % matrix_tile; ++top)
          next = add_triangle_rows<D, 1>(panel, top, next, squares);
        for (; top < chunk.columns; top += matrix_tile) {
          next = add_triangle_rows<D, matrix_tile>(panel, top, next, squares);
        }
        for (std::size_t v = 0, at = row; v < tile_vectors<D>; ++v, at += lanes<D>) {
          // An outlier's products can overflow with both signs.
          const auto square = hn::IfThenElse(hn::Lt(squares[v], huge), squares[v], huge);
          const auto value = hn::Sub(hn::Set(d, *next), square);
          hn::Store(value, d, scores + k * stride + at);
          hn::Store(hn::Max(hn::Load(d, best + at), value), d, best + at);
        }
      }
    }
  }
}

template <class T, class Stored>
HWY_INLINE void deviate_row(const Stored* HWY_RESTRICT row, const double* HWY_RESTRICT mean,
                            const double* HWY_RESTRICT scale, double factor, std::size_t columns,
                            T* HWY_RESTRICT out) {
  const hn::ScalableTag<double> wide;
  constexpr std::size_t step = lanes<decltype(wide)>;
  out[columns] = static_cast<T>(factor);
  if (columns < step) {
    for (std::size_t d = 0; d < columns; ++d) out[d] = static_cast<T>((row[d] - mean[d]) * scale[d] * factor);
    return;
  }
  for (std::size_t first = 0; first < columns; first += step) {
    const std::size_t d = std::min(first, columns - step);
    const auto gap = hn::Sub(widen(wide, row + d), hn::LoadU(wide, mean + d));
    const auto value = hn::Mul(hn::Mul(gap, hn::LoadU(wide, scale + d)), hn::Set(wide, factor));
    if constexpr (std::is_same_v<T, float>) {
      const hn::Rebind<float, decltype(wide)> narrow;
      hn::StoreU(hn::DemoteTo(narrow, value), narrow, out + d);
    } else {
      hn::StoreU(value, wide, out + d);
    }
  }
}

template <class T>
void deviations(const engine::Block& block, const ChosenRows& chosen, const double* mean, const double* scale,
                T* out) {
  const std::size_t columns = block.columns;
  visit_values(block, [&](const auto* values) HWY_ATTR {
    for (std::size_t i = 0; i < chosen.count; ++i, out += pitch_for<T>(columns)) {
      if (chosen.rows != nullptr && i + 3 < chosen.count) {
        const auto* later = values + chosen.rows[i + 3] * columns;
        for (std::size_t d = 0; d < columns; d += 64 / sizeof *values) __builtin_prefetch(later + d);
      }
      deviate_row(values + (chosen.rows != nullptr ? chosen.rows[i] : i) * columns, mean, scale,
                  chosen.factors != nullptr ? chosen.factors[i] : 1, columns, out);
    }
  });
}

/// A tile of a matrix product: sum over t < depth of left(i, t) right(t, column). It is added to `out` if
/// `left` is transposed, and otherwise replaces it.
template <class D, bool Transposed, std::size_t Vectors, class T = hn::TFromD<D>>
HWY_INLINE void multiply_tile(const T* HWY_RESTRICT left, const T* HWY_RESTRICT right, std::size_t depth,
                              std::size_t pitch, T* HWY_RESTRICT out) {
  const D d;
  hn::Vec<D> sums[matrix_tile][Vectors];
#pragma GCC unroll 24
  for (std::size_t i = 0; i < matrix_tile * Vectors; ++i) sums[i / Vectors][i % Vectors] = hn::Zero(d);
  for (std::size_t t = 0; t < depth; ++t, left += Transposed ? pitch : 1, right += pitch) {
    hn::Vec<D> values[Vectors];
#pragma GCC unroll 4
    for (std::size_t v = 0; v < Vectors; ++v) values[v] = hn::Load(d, right + v * lanes<D>);
#pragma GCC unroll 6
    for (std::size_t i = 0; i < matrix_tile; ++i) {
      const auto factor = hn::Set(d, left[Transposed ? i : i * pitch]);
#pragma GCC unroll 4
      for (std::size_t v = 0; v < Vectors; ++v) sums[i][v] = hn::MulAdd(factor, values[v], sums[i][v]);
    }
  }
#pragma GCC unroll 24
  for (std::size_t i = 0; i < matrix_tile * Vectors; ++i) {
    T* place = out + i / Vectors * pitch + i % Vectors * lanes<D>;
    const auto sum = sums[i / Vectors][i % Vectors];
    hn::Store(Transposed ? hn::Add(hn::Load(d, place), sum) : sum, d, place);
  }
}

template <class D, class T = hn::TFromD<D>>
void add_outer_products(const T* left, const T* right, std::size_t count, std::size_t columns, T* sums) {
  const std::size_t pitch = pitch_for<T>(columns);
  for (std::size_t top = 0; top <= columns; top += matrix_tile) {
    const std::size_t end = std::min(top + matrix_tile, columns + 1);
    for (std::size_t e = 0; e < end;) {
      T* out = sums + top * pitch + e;
      const std::size_t vectors = (end - e + lanes<D> - 1) / lanes<D>;
      if ((tile_vectors<D>) > 2 && vectors > 2 && vectors != 4) {
        multiply_tile<D, true, 3>(left + top, right + e, count, pitch, out);
        e += 3 * lanes<D>;
      } else if (vectors > 1) {
        multiply_tile<D, true, 2>(left + top, right + e, count, pitch, out);
        e += 2 * lanes<D>;
      } else {
        multiply_tile<D, true, 1>(left + top, right + e, count, pitch, out);
        e += lanes<D>;
      }
    }
  }
}

template <class D>
void transform_rows(const double* rows, std::size_t count, std::size_t columns, const double* transposed,
                    double* out) {
  const std::size_t pitch = pitch_for<double>(columns);
  constexpr std::size_t width = 2 * lanes<D>;
  for (std::size_t d = 0; d < columns; d += width) {
    for (std::size_t row = 0; row < count; row += matrix_tile) {
      // Wider vectors only add more zeros from above the diagonal.
      multiply_tile<D, false, 2>(rows + row * pitch, transposed + d, std::min(d + width, columns), pitch,
                                 out + row * pitch + d);
    }
  }
}

template <class D>
void add_residuals(const double* HWY_RESTRICT rows, std::size_t columns, const Shares& list,
                   const double* HWY_RESTRICT means, double* HWY_RESTRICT firsts,
                   double* HWY_RESTRICT residuals) {
  const D d;
  constexpr std::size_t vectors = std::min<std::size_t>(matrix_step / lanes<D>, 4);
  const std::size_t pitch = pitch_for<double>(columns);
  const auto [components, starts, chosen, shares] = list;
  // A few columns at a time, which stay in the first-level cache.
  for (std::size_t column = 0; column < columns; column += vectors * lanes<D>) {
    for (std::size_t k = 0; k < components; ++k) {
      if (starts[k] == starts[k + 1]) continue;
      hn::Vec<D> mean[vectors], first[vectors];
      for (std::size_t v = 0; v < vectors; ++v) {
        mean[v] = hn::Load(d, means + k * pitch + column + v * lanes<D>);
        first[v] = hn::Zero(d);
      }
      for (std::size_t i = starts[k], end = starts[k + 1]; i < end; ++i) {
        const auto share = hn::Set(d, shares[i]);
        for (std::size_t v = 0, at = chosen[i] * pitch + column; v < vectors; ++v, at += lanes<D>) {
          const auto gap = hn::Sub(hn::Load(d, rows + at), mean[v]);
          first[v] = hn::MulAdd(share, gap, first[v]);
          hn::Store(hn::MulAdd(share, gap, hn::Load(d, residuals + at)), d, residuals + at);
        }
      }
      for (std::size_t v = 0, at = k * pitch + column; v < vectors; ++v, at += lanes<D>) {
        hn::Store(hn::Add(hn::Load(d, firsts + at), first[v]), d, firsts + at);
      }
    }
  }
}

template <std::size_t Bytes>
const MatrixTable* matrix_table() {
  using Floats = hn::CappedTag<float, Bytes / 4>;
  using Doubles = hn::CappedTag<double, Bytes / 8>;
  static const MatrixTable table{{score_triangles<Floats>, deviations<float>, add_outer_products<Floats>},
                                 {score_triangles<Doubles>, deviations<double>, add_outer_products<Doubles>},
                                 transform_rows<Doubles>,
                                 add_residuals<Doubles>};
  return &table;
}

const MatrixTable* widest_matrix_table() { return matrix_table<64>(); }

}  // namespace mixtide::algorithms::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mixtide::algorithms::cpu {

HWY_EXPORT(widest_matrix_table);

const MatrixTable& matrix_table_for([[maybe_unused]] const Routines& routines) {
#if HWY_TARGETS & HWY_AVX2
  if (routines.vector_bits < 512 && (hwy::SupportedTargets() & HWY_AVX2) != 0) {
    return routines.vector_bits < 256 ? *N_AVX2::matrix_table<16>() : *N_AVX2::widest_matrix_table();
  }
#endif
  return *HWY_DYNAMIC_DISPATCH(widest_matrix_table)();
}

}  // namespace mixtide::algorithms::cpu
#endif
