// Dot products of long vectors. Included by routines.cpp once for each instruction set.
#if defined(MIXTIDE_CPU_PRODUCTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef MIXTIDE_CPU_PRODUCTS_INL
#undef MIXTIDE_CPU_PRODUCTS_INL
#else
#define MIXTIDE_CPU_PRODUCTS_INL
#endif

HWY_BEFORE_NAMESPACE();
namespace mixtide::algorithms::cpu::HWY_NAMESPACE {

/// A product has one running sum for each value of a 64-byte line, whatever the width of the vectors.
template <class T>
inline constexpr std::size_t line_values = 64 / sizeof(T);
/// Vectors on each side of a block of products, whose running sums stay in the second-level cache.
inline constexpr std::size_t product_block = 48;

/// A stretch of some vectors on each side.
template <class T>
struct ProductRow {
  const T* left;
  const T* right;
  std::size_t lefts;
  std::size_t length;  ///< From one vector to the next.
  std::size_t lines;
  T* sums;  ///< [right][left][value].
  /// Stretches to fetch from memory meanwhile, one for each tile.
  std::span<const T* const> upcoming;
};

/// Adds the stretch of Lefts x Rights pairs, from the left vector `first` on, to their running sums.
template <class D, std::size_t Lefts, std::size_t Rights, class T = hn::TFromD<D>>
HWY_INLINE void add_products(const ProductRow<T>& row, std::size_t first) {
  const auto [all_left, right, lefts, length, lines, all_sums, upcoming] = row;
  const T* left = all_left + first * length;
  T* sums = all_sums + first * line_values<T>;
  const T* ahead = first / Lefts < upcoming.size() ? upcoming[first / Lefts] : left;
  const D tag;
  constexpr std::size_t width = line_values<T>;
  for (std::size_t lane = 0; lane < width; lane += lanes<D>) {
    hn::Vec<D> tile[Rights][Lefts];
#pragma GCC unroll 24
    for (std::size_t i = 0; i < Rights * Lefts; ++i)
      tile[i / Lefts][i % Lefts] = hn::Load(tag, sums + (i / Lefts * lefts + i % Lefts) * width + lane);
    for (std::size_t at = lane; at < lines * width; at += width) {
      __builtin_prefetch(ahead + at, 0, 2);
      hn::Vec<D> lefts_now[Lefts];
#pragma GCC unroll 4
      for (std::size_t l = 0; l < Lefts; ++l) lefts_now[l] = hn::Load(tag, left + l * length + at);
#pragma GCC unroll 6
      for (std::size_t r = 0; r < Rights; ++r) {
        const hn::Vec<D> right_now = hn::Load(tag, right + r * length + at);
#pragma GCC unroll 4
        for (std::size_t l = 0; l < Lefts; ++l) tile[r][l] = hn::MulAdd(lefts_now[l], right_now, tile[r][l]);
      }
    }
#pragma GCC unroll 24
    for (std::size_t i = 0; i < Rights * Lefts; ++i)
      hn::Store(tile[i / Lefts][i % Lefts], tag, sums + (i / Lefts * lefts + i % Lefts) * width + lane);
  }
}

template <class D, std::size_t Rights, class T = hn::TFromD<D>>
void add_product_row(const ProductRow<T>& row) {
  constexpr std::size_t step = lanes<D> == line_values<T> ? 4 : 3;
  std::size_t first = 0;
  for (; first + step <= row.lefts; first += step) add_products<D, step, Rights>(row, first);
  for (; first < row.lefts; ++first) add_products<D, 1, Rights>(row, first);
}

template <class D>
void products(LongVectors lefts, LongVectors rights, std::size_t lines, double* results, std::size_t stride) {
  using T = hn::TFromD<D>;
  constexpr std::size_t width = line_values<T>;
  constexpr std::size_t step = lanes<D> == width ? 6 : 4;
  constexpr std::size_t stretch = 32;  // Lines of a tile's right vectors that stay in the first-level cache.
  const std::size_t length = lines * width;
  for (std::size_t first_left = 0; first_left < lefts.count; first_left += product_block) {
    const std::size_t left_count = std::min(product_block, lefts.count - first_left);
    const T* left = static_cast<const T*>(lefts.values) + first_left * length;
    for (std::size_t first_right = 0; first_right < rights.count; first_right += product_block) {
      const std::size_t right_count = std::min(product_block, rights.count - first_right);
      const T* right = static_cast<const T*>(rights.values) + first_right * length;
      const Aligned<T> sums(right_count * left_count * width);
      for (std::size_t line = 0; line < lines; line += stretch) {
        for (std::size_t r = 0; r < right_count;) {
          const bool whole = r + step <= right_count;
          const std::size_t now = line * width;
          const std::size_t next = std::min(line + stretch, lines - 1) * width;
          std::array<const T*, 2 * step> upcoming;
          for (std::size_t i = 0; i < step; ++i) {
            const std::size_t later = r + step + i;
            upcoming[i] = right + later % right_count * length + (later < right_count ? now : next);
            upcoming[step + i] = left + (r + i) % left_count * length + next;
          }
          const ProductRow<T> row{left + now, right + r * length + now,        left_count,
                                  length,     std::min(stretch, lines - line), &sums[r * left_count * width],
                                  upcoming};
          whole ? add_product_row<D, step>(row) : add_product_row<D, 1>(row);
          r += whole ? step : 1;
        }
      }
      for (std::size_t pair = 0; pair < right_count * left_count; ++pair) {
        results[(first_right + pair / left_count) * stride + first_left + pair % left_count] =
            std::accumulate(&sums[pair * width], &sums[pair * width] + width, 0.0);
      }
    }
  }
}

}  // namespace mixtide::algorithms::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
