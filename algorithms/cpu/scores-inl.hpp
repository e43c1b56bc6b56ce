// A mixture's scores. Included by routines.cpp once for each instruction set.
#if defined(MIXTIDE_CPU_SCORES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef MIXTIDE_CPU_SCORES_INL
#undef MIXTIDE_CPU_SCORES_INL
#else
#define MIXTIDE_CPU_SCORES_INL
#endif

HWY_BEFORE_NAMESPACE();
namespace mixtide::algorithms::cpu::HWY_NAMESPACE {

/// (p z + q)^2 costs two FMAs, as the expanded square a z^2 + b z does, but does not cancel: its error grows
/// with a component's distance from the frame's centre, not with the square of that.
template <class D, class T = hn::TFromD<D>>
HWY_INLINE void score_tile(const T* HWY_RESTRICT panel, std::size_t columns, const T* HWY_RESTRICT weights,
                           T* HWY_RESTRICT scores, std::size_t stride, T* HWY_RESTRICT best) {
  const D d;
  constexpr std::size_t vectors = tile_vectors<D>;
  hn::Vec<D> squares[mixture_group][vectors];
  for (auto& component : squares) {
    for (auto& square : component) square = hn::Zero(d);
  }
#pragma GCC unroll 2
  for (const T* end = panel + columns * panel_rows<D>; panel != end; panel += panel_rows<D>) {
    hn::Vec<D> z[vectors];
    for (std::size_t v = 0; v < vectors; ++v) z[v] = hn::Load(d, panel + v * lanes<D>);
    for (std::size_t k = 0; k < mixture_group; ++k, weights += 2) {
      const auto p = hn::Set(d, weights[0]);
      const auto q = hn::Set(d, weights[1]);
      for (std::size_t v = 0; v < vectors; ++v) {
        const auto deviation = hn::MulAdd(p, z[v], q);
        squares[k][v] = hn::MulAdd(deviation, deviation, squares[k][v]);
      }
    }
  }
  for (std::size_t v = 0; v < vectors; ++v) {
    auto top = hn::Load(d, best + v * lanes<D>);
    for (std::size_t k = 0; k < mixture_group; ++k) {
      const auto value = hn::Sub(hn::Set(d, weights[k]), squares[k][v]);
      hn::Store(value, d, scores + k * stride + v * lanes<D>);
      top = hn::Max(top, value);
    }
    hn::Store(top, d, best + v * lanes<D>);
  }
}

template <class D, class T = hn::TFromD<D>>
void score(const ChunkView<T>& view, const T* weights, std::size_t groups, T* scores, std::size_t stride,
           T* best) {
  const ChunkView<T> chunk = view;
  const std::size_t group_size = (2 * chunk.columns + 1) * mixture_group;
  const std::size_t step = groups_in_cache(group_size * sizeof(T));
  Prefetcher prefetcher(chunk.upcoming, groups * chunk.rows / panel_rows<D>);
  for (std::size_t first = 0; first < groups; first += step) {
    const std::size_t end = std::min(first + step, groups);
    for (std::size_t row = 0; row < chunk.rows; row += panel_rows<D>) {
      for (std::size_t group = first; group < end; ++group) {
        prefetcher.advance();
        score_tile<D>(panel_at(chunk, row), chunk.columns, weights + group * group_size,
                      scores + group * mixture_group * stride + row, stride, best + row);
      }
    }
  }
}

/// For each byte, the places of its set bits, a byte each.
inline constexpr auto set_bits = [] {
  std::array<std::uint64_t, 256> table{};
  for (unsigned byte = 0; byte < 256; ++byte) {
    for (int bit = 7; bit >= 0; --bit) {
      if ((byte >> bit & 1) != 0) table[byte] = table[byte] << 8 | static_cast<unsigned>(bit);
    }
  }
  return table;
}();
static_assert(std::endian::native == std::endian::little);

/// A strip is as many rows as are compared with their thresholds at once.
template <class D>
inline constexpr std::size_t strip_rows = std::max<std::size_t>(lanes<D>, 8);

template <class D>
HWY_INLINE unsigned bits_of(D d, hn::Mask<D> mask) {
  std::uint8_t bytes[8] = {};
  hn::StoreMaskBits(d, mask, bytes);
  std::conditional_t<(lanes<D> > 8), std::uint16_t, std::uint8_t> bits = 0;
  std::memcpy(&bits, bytes, sizeof bits);
  return bits;
}

/// A bit for each row of a strip whose score reaches its threshold.
template <class D, class T = hn::TFromD<D>>
HWY_INLINE unsigned reaching(const T* scores, const T* thresholds) {
  const D d;
  unsigned bits = 0;
  for (std::size_t lane = 0; lane < strip_rows<D>; lane += lanes<D>)
    bits |= bits_of(d, hn::Ge(hn::Load(d, scores + lane), hn::Load(d, thresholds + lane))) << lane;
  return bits;
}

/// Lists the places of the set bits, counted from `top`, and returns their end. May write 8 bytes past that.
template <std::size_t Bits>
HWY_INLINE std::uint8_t* list_bits(unsigned bits, std::size_t top, std::uint8_t* out) {
  constexpr std::uint64_t each_byte = 0x0101010101010101;
  for (std::size_t lane = 0; lane < Bits; lane += 8) {
    const unsigned byte = bits >> lane & 0xff;
    const std::uint64_t places = set_bits[byte] + (top + lane) * each_byte;
    std::memcpy(out, &places, sizeof places);
    out += hwy::PopCount(byte);
  }
  return out;
}

template <class D, class T = hn::TFromD<D>>
std::size_t select(const T* HWY_RESTRICT scores, const T* HWY_RESTRICT thresholds, std::size_t rows,
                   std::uint8_t* HWY_RESTRICT chosen) {
  std::uint8_t* end = chosen;
#pragma GCC unroll 4
  for (std::size_t row = 0; row < rows; row += strip_rows<D>)
    end = list_bits<strip_rows<D>>(reaching<D>(scores + row, thresholds + row), row, end);
  return static_cast<std::size_t>(end - chosen);
}

}  // namespace mixtide::algorithms::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
