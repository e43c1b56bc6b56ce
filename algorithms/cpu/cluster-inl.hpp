// The float32 screen of k-means. Included by routines.cpp once for each instruction set.
#if defined(MIXTIDE_CPU_CLUSTER_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef MIXTIDE_CPU_CLUSTER_INL
#undef MIXTIDE_CPU_CLUSTER_INL
#else
#define MIXTIDE_CPU_CLUSTER_INL
#endif

HWY_BEFORE_NAMESPACE();
namespace mixtide::algorithms::cpu::HWY_NAMESPACE {

/// Bounds are compared by their bits, since integer units are idle here. That misorders only negative bounds,
/// and a row with two of those is resolved exactly anyway.
template <class D>
HWY_INLINE void screen_tile(const float* HWY_RESTRICT panel, std::size_t columns,
                            const float* HWY_RESTRICT weights, const float* HWY_RESTRICT row_terms,
                            std::int32_t first_label, std::int32_t* HWY_RESTRICT least,
                            std::int32_t* HWY_RESTRICT next, std::int32_t* HWY_RESTRICT labels) {
  const D d;
  const hn::RebindToSigned<D> bits;
  constexpr std::size_t vectors = tile_vectors<D>;
  hn::Vec<D> bounds[cluster_group][vectors];
  for (std::size_t k = 0; k < cluster_group; ++k, ++weights) {
    for (std::size_t v = 0; v < vectors; ++v) {
      bounds[k][v] = hn::Add(hn::Set(d, *weights), hn::Load(d, row_terms + v * lanes<D>));
    }
  }
#pragma GCC unroll 2
  for (const float* end = panel + columns * panel_rows<D>; panel != end; panel += panel_rows<D>) {
    hn::Vec<D> z[vectors];
    for (std::size_t v = 0; v < vectors; ++v) z[v] = hn::Load(d, panel + v * lanes<D>);
    for (std::size_t k = 0; k < cluster_group; ++k, ++weights) {
      const auto weight = hn::Set(d, *weights);
      for (std::size_t v = 0; v < vectors; ++v) bounds[k][v] = hn::MulAdd(weight, z[v], bounds[k][v]);
    }
  }
  for (std::size_t v = 0; v < vectors; ++v) {
    const std::size_t row = v * lanes<D>;
    const auto before = hn::Load(bits, least + row);
    auto first = before;
    auto second = hn::Load(bits, next + row);
    for (std::size_t k = 0; k < cluster_group; ++k) {
      // The lowest three bits give way to the centre's place in its group.
      const auto key = hn::Or(hn::And(hn::BitCast(bits, bounds[k][v]), hn::Set(bits, ~7)),
                              hn::Set(bits, static_cast<std::int32_t>(k)));
      second = hn::Min(second, hn::Max(first, key));
      first = hn::Min(first, key);
    }
    const auto group =
        hn::IfThenElse(hn::Eq(first, before), hn::Load(bits, labels + row), hn::Set(bits, first_label));
    hn::Store(first, bits, least + row);
    hn::Store(second, bits, next + row);
    hn::Store(group, bits, labels + row);
  }
}

/// The two least keys of each row, and the first label of the group that has the least.
struct Leaders {
  HWY_ALIGN std::int32_t least[max_chunk_rows];
  HWY_ALIGN std::int32_t next[max_chunk_rows];
  HWY_ALIGN std::int32_t labels[max_chunk_rows];

  HWY_INLINE void clear(std::size_t rows) {
    std::fill_n(least, rows, std::bit_cast<std::int32_t>(std::numeric_limits<float>::infinity()));
    std::copy_n(least, rows, next);
    std::fill_n(labels, rows, 0);
  }

  /// Takes in those of a later stripe, and notes its least bounds.
  template <class D>
  HWY_INLINE void merge(const Leaders& stripe, std::size_t rows, float* stripe_least) {
    const hn::RebindToSigned<D> bits;
    for (std::size_t row = 0; row < rows; row += lanes<D>) {
      const auto ours = hn::Load(bits, least + row);
      const auto theirs = hn::Load(bits, stripe.least + row);
      const auto second = hn::Min(hn::Load(bits, next + row), hn::Load(bits, stripe.next + row));
      hn::Store(hn::Min(second, hn::Max(ours, theirs)), bits, next + row);
      hn::Store(hn::Min(ours, theirs), bits, least + row);
      hn::Store(hn::IfThenElse(hn::Lt(theirs, ours), hn::Load(bits, stripe.labels + row),
                               hn::Load(bits, labels + row)),
                bits, labels + row);
      hn::Store(hn::BitCast(D(), hn::And(theirs, hn::Set(bits, ~7))), D(), stripe_least + row);
    }
  }
};

template <class D>
void screen(const ChunkView<float>& view, const PackedCentres& centres, Screened& result) {
  const D d;
  const ChunkView<float> chunk = view;
  const auto [weights, groups, stripe_groups, shrink] = centres;
  HWY_ALIGN float row_terms[max_chunk_rows];

  for (std::size_t row = 0; row < chunk.rows; row += panel_rows<D>) {
    const float* panel = panel_at(chunk, row);
    hn::Vec<D> squares[tile_vectors<D>];
    for (auto& square : squares) square = hn::Zero(d);
    for (std::size_t column = 0; column < chunk.columns; ++column) {
      for (auto& square : squares) {
        const auto z = hn::Load(d, panel);
        square = hn::MulAdd(z, z, square);
        panel += lanes<D>;
      }
    }
    for (std::size_t v = 0; v < tile_vectors<D>; ++v) {
      hn::StoreU(squares[v], d, result.square + row + v * lanes<D>);
      hn::Store(hn::Mul(squares[v], hn::Set(d, shrink)), d, row_terms + row + v * lanes<D>);
    }
  }

  const std::size_t group_size = (chunk.columns + 1) * cluster_group;
  const std::size_t step = groups_in_cache(group_size * sizeof(float));
  Prefetcher prefetcher(chunk.upcoming, groups * chunk.rows / panel_rows<D>);
  Leaders all, stripe;
  all.clear(chunk.rows);
  float* stripe_least = result.stripe_least;
  for (std::size_t top = 0; top < groups; top += stripe_groups, stripe_least += chunk.capacity) {
    const std::size_t bottom = std::min(top + stripe_groups, groups);
    stripe.clear(chunk.rows);
    for (std::size_t first = top; first < bottom; first += step) {
      const std::size_t end = std::min(first + step, bottom);
      for (std::size_t row = 0; row < chunk.rows; row += panel_rows<D>) {
        for (std::size_t group = first; group < end; ++group) {
          prefetcher.advance();
          screen_tile<D>(panel_at(chunk, row), chunk.columns, weights + group * group_size, row_terms + row,
                         static_cast<std::int32_t>(group * cluster_group), stripe.least + row,
                         stripe.next + row, stripe.labels + row);
        }
      }
    }
    all.merge<D>(stripe, chunk.rows, stripe_least);
  }
  for (std::size_t row = 0; row < chunk.rows; ++row) {
    result.label[row] = all.labels[row] + (all.least[row] & 7);
    result.runner_up[row] = std::bit_cast<float>(all.next[row] & ~7);
  }
}

}  // namespace mixtide::algorithms::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
