// From float32 scores to the few posteriors that matter. Included by routines.cpp once for each instruction
// set.
#if defined(MIXTIDE_CPU_SURVIVORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef MIXTIDE_CPU_SURVIVORS_INL
#undef MIXTIDE_CPU_SURVIVORS_INL
#else
#define MIXTIDE_CPU_SURVIVORS_INL
#endif

HWY_BEFORE_NAMESPACE();
namespace mixtide::algorithms::cpu::HWY_NAMESPACE {

/// Components whose scores are sifted and then used while they are in the first-level cache.
inline constexpr std::size_t sifted_at_once = 16;

/// Lists the strips of some components that have a survivor, as component << 8 | row. Returns their end.
template <class D>
HWY_INLINE std::uint32_t* list_strips(const SparseScores& chunk, std::size_t first, std::size_t end,
                                      std::uint32_t* HWY_RESTRICT strips) {
  const float* thresholds = chunk.thresholds;
  const std::size_t rows = chunk.rows;
  const std::size_t stride = chunk.stride;
  const std::size_t ahead = end + sifted_at_once <= chunk.components ? sifted_at_once * stride : 0;
  for (std::size_t top = first << 8; top < end << 8; top += 1 << 8) {
    const float* scores = chunk.scores + (top >> 8) * stride;
    for (std::size_t step = 0; step < rows; step += row_step) {
#pragma GCC unroll 8
      for (std::size_t lane = 0; lane < row_step; lane += strip_rows<D>) {
        const std::size_t row = step + lane;
        if (lane % 16 == 0) __builtin_prefetch(scores + ahead + row);
        *strips = static_cast<std::uint32_t>(top + row);
        strips += reaching<D>(scores + row, thresholds + row) != 0 ? 1 : 0;
      }
    }
  }
  return strips;
}

/// The same, from masks.
template <class D>
HWY_INLINE std::uint32_t* list_masked_strips(const SparseScores& chunk, std::size_t first, std::size_t end,
                                             std::uint32_t* HWY_RESTRICT strips) {
  constexpr std::size_t bits = 8 * sizeof(StripMask);
  std::uint8_t places[sifted_at_once * bits + 8];
  std::uint8_t* last = places;
  for (std::size_t k = first; k < end; ++k) last = list_bits<bits>(chunk.masks[k], (k - first) * bits, last);
  for (const std::size_t place : std::span(places, last))
    *strips++ = static_cast<std::uint32_t>((first + place / bits) << 8 | place % bits * strip_rows<D>);
  return strips;
}

/// Stores the lanes of the mask side by side. May write a whole vector.
template <class D>
HWY_INLINE void pack_lanes(D d, hn::Vec<D> values, hn::Mask<D> mask, float* out) {
  if constexpr (lanes<D> == 4 || lanes<D> == 8) {  // Highway's own copies a table to the stack on each call.
    const hn::RebindToSigned<D> integers;
    const auto* places = reinterpret_cast<const std::uint8_t*>(&set_bits[bits_of(d, mask)]);
    const auto indices = hn::PromoteTo(integers, hn::LoadU(hn::Rebind<std::uint8_t, D>(), places));
    hn::StoreU(hn::TableLookupLanes(values, hn::IndicesFromVec(d, indices)), d, out);
  } else {
    hn::StoreU(hn::Compress(values, mask), d, out);
  }
}

/// Survivors are too irregular to predict, so strips are listed rather than branched on. Most have none.
template <class D>
void normalise_sparse(const SparseScores& chunk) {
  const D d;
  const auto [scores, stride, components, rows, best, thresholds, starts, chosen, totals, masks] = chunk;
  std::fill_n(totals, rows, 0.0F);
  std::fill_n(starts, components + 1, 0);
  // Survivors move to the front of the scores; none overtakes a score that is still to be read.
  std::size_t count = 0;
  for (std::size_t first = 0; first < components; first += sifted_at_once) {
    std::uint32_t strips[sifted_at_once * max_chunk_rows / strip_rows<D>];
    const std::size_t end = std::min(first + sifted_at_once, components);
    std::uint32_t* last = masks != nullptr ? list_masked_strips<D>(chunk, first, end, strips)
                                           : list_strips<D>(chunk, first, end, strips);
    for (const std::uint32_t strip : std::span(strips, last)) {
      const std::size_t top = strip & 0xff;
      const float* from = scores + (strip >> 8) * stride;
      std::uint8_t* places = chosen + count;
      unsigned bits = 0;
      for (std::size_t lane = 0; lane < strip_rows<D>; lane += lanes<D>) {
        const std::size_t row = top + lane;
        const auto value = hn::Load(d, from + row);
        const auto survives = hn::Ge(value, hn::Load(d, thresholds + row));
        const auto share =
            hn::IfThenElseZero(survives, exponential(d, hn::Sub(value, hn::Load(d, best + row))));
        hn::Store(hn::Add(hn::Load(d, totals + row), share), d, totals + row);
        pack_lanes(d, share, survives, scores + count);
        bits |= bits_of(d, survives) << lane;
        count += hwy::PopCount(bits_of(d, survives));
      }
      list_bits<strip_rows<D>>(bits, top, places);
      starts[(strip >> 8) + 1] = static_cast<std::uint32_t>(count);
    }
  }
  for (std::size_t k = 0; k < components; ++k) starts[k + 1] = std::max(starts[k + 1], starts[k]);
  float inverses[max_chunk_rows];
  for (std::size_t row = 0; row < rows; ++row) inverses[row] = 1 / totals[row];
#pragma GCC unroll 4
  for (std::size_t i = 0; i < count; ++i) scores[i] *= inverses[chosen[i]];
}

}  // namespace mixtide::algorithms::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
