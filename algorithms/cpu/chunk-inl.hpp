// Brings rows into the layouts of a ChunkView. Included by routines.cpp once for each instruction set.
#if defined(MIXTIDE_CPU_CHUNK_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef MIXTIDE_CPU_CHUNK_INL
#undef MIXTIDE_CPU_CHUNK_INL
#else
#define MIXTIDE_CPU_CHUNK_INL
#endif

HWY_BEFORE_NAMESPACE();
namespace mixtide::algorithms::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class D>
inline constexpr std::size_t lanes = hn::MaxLanes(D());

/// Vectors of rows in a register tile. AVX-512 has twice the registers.
template <class D>
inline constexpr std::size_t tile_vectors = lanes<D> == 1 || lanes<D> * sizeof(hn::TFromD<D>) == 64 ? 4 : 2;
template <class D>
inline constexpr std::size_t panel_rows = tile_vectors<D>* lanes<D>;

/// Groups of components whose weights stay in the second-level cache while a chunk's panels go by.
constexpr std::size_t groups_in_cache(std::size_t group_bytes) { return (128 << 10) / group_bytes + 1; }

/// Spreads the fetching of a chunk's upcoming bytes over its tiles.
class Prefetcher {
 public:
  Prefetcher(std::span<const std::byte> bytes, std::size_t tiles)
      : bytes_(bytes), share_(std::min<std::size_t>(bytes.size() / (tiles + 1) + 1, 1024)) {}

  HWY_INLINE void advance() {
    for (const std::size_t end = std::min(done_ + share_, bytes_.size()); done_ < end; done_ += 64) {
      __builtin_prefetch(bytes_.data() + done_, 0, 2);
    }
  }

 private:
  std::span<const std::byte> bytes_;
  std::size_t share_;
  std::size_t done_ = 0;
};

/// Block::visit, but compiled for this instruction set, so that the visitor can be inlined.
template <class Visitor>
HWY_INLINE auto visit_values(const engine::Block& block, const Visitor& visitor) {
  if (block.type == engine::ElementType::float32) return visitor(static_cast<const float*>(block.data));
  return visitor(static_cast<const double*>(block.data));
}

template <class D>
HWY_INLINE hn::Vec<D> widen(D d, const double* values) {
  return hn::LoadU(d, values);
}
template <class D>
HWY_INLINE hn::Vec<D> widen(D d, const float* values) {
  return hn::PromoteTo(d, hn::LoadU(hn::Rebind<float, D>(), values));
}

template <class T, class Stored>
HWY_INLINE void frame_values(const Stored* HWY_RESTRICT values, const double* HWY_RESTRICT centre,
                             const double* HWY_RESTRICT scale, std::size_t count, T* HWY_RESTRICT out) {
  const hn::ScalableTag<double> wide;
  constexpr std::size_t step = lanes<decltype(wide)>;
  const auto frame_vector = [&](std::size_t d) HWY_ATTR {
    auto z =
        hn::Mul(hn::Sub(widen(wide, values + d), hn::LoadU(wide, centre + d)), hn::LoadU(wide, scale + d));
    z = hn::Min(hn::Max(z, hn::Set(wide, -largest_framed)), hn::Set(wide, largest_framed));
    if constexpr (std::is_same_v<T, float>) {
      const hn::Rebind<float, decltype(wide)> narrow;
      hn::StoreU(hn::DemoteTo(narrow, z), narrow, out + d);
    } else {
      hn::StoreU(z, wide, out + d);
    }
  };
  if (count >= step) {
    for (std::size_t d = 0; d + step < count; d += step) frame_vector(d);
    frame_vector(count - step);  // It may overlap the one before.
    return;
  }
  for (std::size_t d = 0; d < count; ++d) {
    out[d] = static_cast<T>(std::clamp((values[d] - centre[d]) * scale[d], -largest_framed, largest_framed));
  }
}

/// Values in 16 bytes.
template <class T>
inline constexpr std::size_t square_side = 16 / sizeof(T);

#if HWY_TARGET != HWY_SCALAR
/// 16 bytes of a slab's row, and of the same row of each square below.
template <class D, class T = hn::TFromD<D>>
HWY_INLINE hn::Vec<D> load_down(D d, const T* from) {
  if constexpr (lanes<D> == square_side<T>) {
    return hn::Load(d, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_down(half, from + lanes<D> / 2 * slab_columns<T>), load_down(half, from));
  }
}
#endif

/// Copies square_side columns of a vector's worth of rows from a slab to a panel.
template <class D, class T = hn::TFromD<D>>
HWY_INLINE void transpose_squares(const T* from, T* to) {
  constexpr std::size_t height = panel_rows<D>;
#if HWY_TARGET == HWY_SCALAR
  for (std::size_t i = 0; i < square_side<T>; ++i) to[i * height] = from[i];
#else
  constexpr std::size_t width = slab_columns<T>;
  const D d;
  const auto a = load_down(d, from);
  const auto b = load_down(d, from + width);
  if constexpr (sizeof(T) == 8) {
    hn::Store(hn::InterleaveLower(d, a, b), d, to);
    hn::Store(hn::InterleaveUpper(d, a, b), d, to + height);
  } else {
    const auto c = load_down(d, from + 2 * width);
    const auto e = load_down(d, from + 3 * width);
    const auto low_even = hn::InterleaveLower(d, a, c);
    const auto low_odd = hn::InterleaveLower(d, b, e);
    const auto high_even = hn::InterleaveUpper(d, a, c);
    const auto high_odd = hn::InterleaveUpper(d, b, e);
    hn::Store(hn::InterleaveLower(d, low_even, low_odd), d, to);
    hn::Store(hn::InterleaveUpper(d, low_even, low_odd), d, to + height);
    hn::Store(hn::InterleaveLower(d, high_even, high_odd), d, to + 2 * height);
    hn::Store(hn::InterleaveUpper(d, high_even, high_odd), d, to + 3 * height);
  }
#endif
}

/// The panel that begins at `row`. Columns are padded to whole squares.
template <class T>
HWY_INLINE T* panel_at(const ChunkView<T>& chunk, std::size_t row) {
  return chunk.panels + row * round_up(chunk.columns, 4);
}

template <class D, class T = hn::TFromD<D>>
void load_chunk(const engine::Block& rows, const Frame& frame, const ChunkView<T>& view) {
  constexpr std::size_t width = slab_columns<T>;
  constexpr std::size_t height = panel_rows<D>;
  const ChunkView<T> chunk = view;
  const std::size_t last = rows.rows - 1;
  constexpr std::size_t band = 16;  // Rows that go through all steps together, in the first-level cache.
  for (std::size_t top = 0; top < chunk.rows; top += band) {
    for (std::size_t first = 0; first < chunk.columns; first += width) {
      const std::size_t count = std::min(width, chunk.columns - first);
      T* slab = chunk.slabs + first * chunk.capacity + top * width;
      const double* centre = &frame.centre[first];
      const double* scale = &frame.scale[first];
      visit_values(rows, [&](const auto* values) HWY_ATTR {
        for (std::size_t row = 0; row < band; ++row) {
          const auto* stored = values + std::min(top + row, last) * chunk.columns + first;
          frame_values(stored, centre, scale, count, slab + row * width);
        }
      });
      for (std::size_t row = top; row < top + band; row += lanes<D>) {
        T* panel = panel_at(chunk, row - row % height) + first * height + row % height;
        for (std::size_t d = 0; d < count; d += square_side<T>)
          transpose_squares<D>(slab + (row - top) * width + d, panel + d * height);
      }
    }
  }
}

}  // namespace mixtide::algorithms::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
