// The screen of k-means. Included by routines.cpp once for each instruction set.
#if defined(MIXTIDE_CPU_CLUSTER_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef MIXTIDE_CPU_CLUSTER_INL
#undef MIXTIDE_CPU_CLUSTER_INL
#else
#define MIXTIDE_CPU_CLUSTER_INL
#endif

HWY_BEFORE_NAMESPACE();
namespace mixtide::algorithms::cpu::HWY_NAMESPACE {

template <class D>
using BoundTile = hn::Vec<D>[cluster_group][tile_vectors<D>];

template <class D>
HWY_INLINE void bound_in_floats(const float* HWY_RESTRICT panel, std::size_t columns,
                                const float* HWY_RESTRICT weights, const float* HWY_RESTRICT row_terms,
                                BoundTile<D>& bounds) {
  const D d;
  constexpr std::size_t vectors = tile_vectors<D>;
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
}

/// Rounds a panel in place, so that each word has two columns of a row, and gives each row's unit.
template <class D>
HWY_INLINE void round_panel(float* panel, std::size_t columns, const float* squares, float* units) {
  const D d;
  const hn::RebindToSigned<D> words;
  for (std::size_t row = 0; row < panel_rows<D>; row += lanes<D>) {
    const auto length = hn::Sqrt(hn::Max(hn::LoadU(d, squares + row), hn::Set(d, least_scaled_square)));
    const auto scale = hn::Div(hn::Set(d, integer_length), length);
    hn::Store(hn::Div(length, hn::Set(d, integer_length)), d, units + row);
    const auto rounded = [&](std::size_t column) HWY_ATTR {
      if (column == columns) return hn::Zero(words);
      return hn::NearestInt(hn::Mul(hn::Load(d, panel + column * panel_rows<D> + row), scale));
    };
    for (std::size_t column = 0; column < columns; column += 2) {
      const auto pair =
          hn::Or(hn::And(rounded(column), hn::Set(words, 0xffff)), hn::ShiftLeft<16>(rounded(column + 1)));
      hn::Store(hn::BitCast(d, pair), d, panel + column / 2 * panel_rows<D> + row);
    }
  }
}

/// Adds the products of the 16-bit halves of each word. Some instruction sets need both sums for that.
/// `Fused` needs AVX-512 VNNI.
template <class D, bool Fused = false, class Words = hn::Vec<hn::RebindToSigned<D>>>
HWY_INLINE void add_pair_products(hn::Vec<D> left, hn::Vec<D> right, Words& sum,
                                  [[maybe_unused]] Words& other_sum) {
#if HWY_TARGET == HWY_SCALAR
  const auto a = std::bit_cast<std::array<std::int16_t, 2>>(left.raw);
  const auto b = std::bit_cast<std::array<std::int16_t, 2>>(right.raw);
  sum.raw = static_cast<std::int32_t>(std::int64_t{sum.raw} + a[0] * b[0] + a[1] * b[1]);
#elif HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  if constexpr (Fused) {
    asm("vpdpwssd %1, %2, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
    return;
  }
  // From intrinsics, GCC makes all of a step's products first, and runs out of registers.
  Words products;
  asm("vpmaddwd %2, %3, %1\n\tvpaddd %1, %0, %0"
      : "+v"(sum.raw), "=&v"(products.raw)
      : "v"(left.raw), "v"(right.raw));
#else
  const hn::Repartition<std::int16_t, D> halves;
  sum = hn::ReorderWidenMulAccumulate(hn::RebindToSigned<D>(), hn::BitCast(halves, left),
                                      hn::BitCast(halves, right), sum, other_sum);
#endif
}

/// Writes [centre][row]. Inlined, it would not keep its sums in registers.
template <class D, bool Fused = false>
HWY_NOINLINE void multiply_pairs(const float* HWY_RESTRICT panel, std::size_t steps,
                                 const float* HWY_RESTRICT pairs, std::int32_t* HWY_RESTRICT products) {
  const D d;
  const hn::RebindToSigned<D> words;
  constexpr std::size_t vectors = tile_vectors<D>;
  hn::Vec<decltype(words)> sums[cluster_group * vectors], other_sums[cluster_group * vectors];
#pragma GCC unroll 24
  for (std::size_t i = 0; i < cluster_group * vectors; ++i) sums[i] = other_sums[i] = hn::Zero(words);
  const float* end = panel + steps * panel_rows<D>;
  do {
    hn::Vec<D> z[vectors];
    for (std::size_t v = 0; v < vectors; ++v) z[v] = hn::Load(d, panel + v * lanes<D>);
#pragma GCC unroll 6
    for (std::size_t i = 0; i < cluster_group * vectors; i += vectors, ++pairs) {
      const auto pair = hn::Set(d, *pairs);
#pragma GCC unroll 4
      for (std::size_t v = 0; v < vectors; ++v)
        add_pair_products<D, Fused>(pair, z[v], sums[i + v], other_sums[i + v]);
    }
  } while ((panel += panel_rows<D>) != end);
#pragma GCC unroll 24
  for (std::size_t i = 0; i < cluster_group * vectors; ++i)
    hn::Store(hn::RearrangeToOddPlusEven(sums[i], other_sums[i]), words, products + i * lanes<D>);
}

template <class D>
HWY_INLINE void bound_in_integers(const float* HWY_RESTRICT panel, std::size_t columns,
                                  const float* HWY_RESTRICT weights, const float* HWY_RESTRICT row_terms,
                                  const float* HWY_RESTRICT row_units, BoundTile<D>& bounds) {
  const D d;
  HWY_ALIGN std::int32_t products[cluster_group * panel_rows<D>];
  multiply_pairs<D>(panel, (columns + 1) / 2, weights + 2 * cluster_group, products);
  for (std::size_t k = 0; k < cluster_group; ++k) {
    for (std::size_t v = 0, row = 0; v < tile_vectors<D>; ++v, row += lanes<D>) {
      const auto sum =
          hn::ConvertTo(d, hn::Load(hn::RebindToSigned<D>(), products + k * panel_rows<D> + row));
      bounds[k][v] =
          hn::MulAdd(hn::Mul(sum, hn::Load(d, row_units + row)), hn::Set(d, weights[cluster_group + k]),
                     hn::Add(hn::Set(d, weights[k]), hn::Load(d, row_terms + row)));
    }
  }
}

/// Bounds are compared by their bits, since integer units are idle here. That misorders only negative bounds,
/// and a row with two of those is resolved exactly anyway.
template <class D>
HWY_INLINE void rank_bounds(const BoundTile<D>& bounds, std::int32_t first_label,
                            std::int32_t* HWY_RESTRICT least, std::int32_t* HWY_RESTRICT next,
                            std::int32_t* HWY_RESTRICT labels) {
  const hn::RebindToSigned<D> bits;
  constexpr std::size_t vectors = tile_vectors<D>;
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

template <class D, bool Integers>
void screen_as(const ChunkView<float>& view, const PackedCentres& centres, Screened& result) {
  const D d;
  const ChunkView<float> chunk = view;
  const auto [weights, groups, stripe_groups, shrink] = centres;
  HWY_ALIGN float row_terms[max_chunk_rows];
  HWY_ALIGN float row_units[max_chunk_rows];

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
    if (Integers) round_panel<D>(panel_at(chunk, row), chunk.columns, result.square + row, row_units + row);
  }

  const std::size_t group_size = centre_words(chunk.columns) * cluster_group;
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
          BoundTile<D> bounds;
          if constexpr (Integers) {
            bound_in_integers<D>(panel_at(chunk, row), chunk.columns, weights + group * group_size,
                                 row_terms + row, row_units + row, bounds);
          } else {
            bound_in_floats<D>(panel_at(chunk, row), chunk.columns, weights + group * group_size,
                               row_terms + row, bounds);
          }
          rank_bounds<D>(bounds, static_cast<std::int32_t>(group * cluster_group), stripe.least + row,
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

template <class D>
void screen(const ChunkView<float>& chunk, const PackedCentres& centres, Screened& result) {
  (screens_integers(chunk.columns) ? screen_as<D, true> : screen_as<D, false>)(chunk, centres, result);
}

}  // namespace mixtide::algorithms::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
