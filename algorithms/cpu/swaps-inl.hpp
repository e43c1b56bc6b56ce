// Scores before and after columns are swapped. Included by swap_routines.cpp for each instruction set.
#if defined(MIXTIDE_CPU_SWAPS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef MIXTIDE_CPU_SWAPS_INL
#undef MIXTIDE_CPU_SWAPS_INL
#else
#define MIXTIDE_CPU_SWAPS_INL
#endif

HWY_BEFORE_NAMESPACE();
namespace mixtide::algorithms::cpu::HWY_NAMESPACE {

/// Lanes run across rows, and no lane's result depends on another.
template <class D, SwapForm Form>
class Swaps {
 public:
  static void score(const SwapModel& model, SwapTile& tile) {
    for (std::size_t k = 0; k < model.components; ++k) {
      cost_afresh(model, tile, k, tile.costs + k * swap_rows);
      if constexpr (Form == SwapForm::matrix) find_slopes(model, tile, k);
    }
    if constexpr (Form == SwapForm::cosine) length_afresh(model, tile, tile.lengths);
    for (std::size_t c = 0; c + 1 < model.class_starts.size(); ++c) {
      double* least = tile.leasts + c * swap_rows;
      find_least(tile.costs, members(model, c), least);
      find_gaps(tile, tile.costs, members(model, c), least);
      for (std::size_t k = model.class_starts[c]; Form == SwapForm::diagonal && k < model.class_starts[c + 1];
           ++k) {
        for (std::size_t at = 0; at < swap_rows; at += step)
          store(hn::Sub(load(least + at), load(tile.costs + k * swap_rows + at)),
                tile.leads + k * swap_rows + at);
      }
      conclude(tile, members(model, c), least, least, tile.lengths, tile.before + c * swap_rows);
    }
    tile.far = false;
    for (std::size_t at = 0; Form != SwapForm::cosine && at < swap_rows; at += step) {
      const auto limit = hn::Mul(set(0x1p24), soft ? set(1) : hn::Neg(load(tile.before + at)));
      store(limit, tile.limits + at);
      auto most = limit;
      for (std::size_t k = 0; k < model.components; ++k)
        most = hn::Max(most, load(tile.costs + k * swap_rows + at));
      tile.far = tile.far || !hn::AllFalse(D(), hn::Gt(most, limit));
    }
  }

  static void swap(const SwapModel& model, const SwapTile& tile, std::size_t group) {
    const std::vector<std::size_t>& columns = (*model.groups)[group];
    for (std::size_t c = 0; c + 1 < model.class_starts.size(); ++c) {
      const engine::Range range = members(model, c);
      HWY_ALIGN double least[swap_rows] = {};
      HWY_ALIGN double lengths[swap_rows] = {};
      const double* reference = tile.leasts + c * swap_rows;
      if (Form != SwapForm::matrix && !tile.far && columns.size() == 1) {
        soft ? update_gaps(model, tile, columns[0], range, reference, least)
             : update<false>(model, tile, columns[0], tile.costs, range, least);
      } else {
        if constexpr (Form == SwapForm::matrix) {
          update_by_slopes(model, tile, group, range);
          find_least(tile.trials, range, least);
        } else {
          for (std::size_t i = 0; i < columns.size(); ++i)
            update<true>(model, tile, columns[i], i == 0 ? tile.costs : tile.trials, range, least);
        }
        if (tile.far) mend_costs(model, tile, columns, range, least);
        reference = least;
        find_gaps(tile, tile.trials, range, reference);
      }
      if constexpr (Form == SwapForm::cosine) update_lengths(model, tile, columns, least, lengths);
      conclude(tile, range, reference, least, lengths, tile.after + c * swap_rows);
    }
  }

 private:
  using Vector = hn::Vec<D>;
  static constexpr std::size_t step = lanes<D>;
  static constexpr std::size_t vectors = swap_rows / step;
  static constexpr bool soft = Form == SwapForm::diagonal || Form == SwapForm::matrix;
  static constexpr double infinity = std::numeric_limits<double>::infinity();
  /// What falls to less than this part of its old value is computed afresh.
  static constexpr double cancelled = 0x1p-10;

  static HWY_INLINE Vector set(double value) { return hn::Set(D(), value); }
  static HWY_INLINE Vector load(const double* from) { return hn::Load(D(), from); }
  static HWY_INLINE void store(Vector value, double* to) { hn::Store(value, D(), to); }
  static HWY_INLINE void narrow(Vector value, float* to) {
    const hn::Rebind<float, D> floats;
    hn::StoreU(hn::DemoteTo(floats, value), floats, to);
  }
  static HWY_INLINE engine::Range members(const SwapModel& model, std::size_t c) {
    return {model.class_starts[c], model.class_starts[c + 1]};
  }
  static HWY_INLINE const double* factor_of(const SwapModel& model, std::size_t k) {
    return &model.factors[model.matrix_of[k] * (model.columns * (model.columns + 1) / 2)];
  }

  /// For SwapForm::matrix it leaves P (x - mean) in SwapTile::work.
  static HWY_NOINLINE void cost_afresh(const SwapModel& model, const SwapTile& tile, std::size_t k,
                                       double* out) {
    Vector sums[vectors];
    for (Vector& sum : sums) sum = set(soft ? model.offsets[k] : 0);
    for (std::size_t d = 0; d < model.columns; ++d) {
      const Vector mean = set(model.means[d * model.components + k]);
      for (std::size_t v = 0; v < vectors; ++v) {
        const Vector x = load(tile.own + d * swap_rows + v * step);
        const Vector gap = hn::Sub(x, mean);
        if constexpr (Form == SwapForm::cosine) sums[v] = hn::NegMulAdd(x, mean, sums[v]);
        if constexpr (Form == SwapForm::distance) sums[v] = hn::MulAdd(gap, gap, sums[v]);
        if constexpr (Form == SwapForm::diagonal)
          sums[v] = hn::MulAdd(hn::Mul(gap, set(model.scales[d * model.components + k])), gap, sums[v]);
        if constexpr (Form == SwapForm::matrix) store(gap, tile.work + d * swap_rows + v * step);
      }
    }
    for (std::size_t d = model.columns; Form == SwapForm::matrix && d-- > 0;) {
      const double* row = factor_of(model, k) + d * (d + 1) / 2;
      Vector z[vectors];
      for (Vector& one : z) one = set(0);
      for (std::size_t e = 0; e <= d; ++e) {
        for (std::size_t v = 0; v < vectors; ++v)
          z[v] = hn::MulAdd(set(row[e]), load(tile.work + e * swap_rows + v * step), z[v]);
      }
      for (std::size_t v = 0; v < vectors; ++v) {
        store(z[v], tile.work + d * swap_rows + v * step);
        sums[v] = hn::MulAdd(z[v], z[v], sums[v]);
      }
    }
    for (std::size_t v = 0; v < vectors; ++v) store(sums[v], out + v * step);
  }

  static void find_slopes(const SwapModel& model, const SwapTile& tile, std::size_t k) {
    const double* factor = factor_of(model, k);
    for (std::size_t e = 0; e < model.columns; ++e) {
      Vector sums[vectors];
      for (Vector& sum : sums) sum = set(0);
      for (std::size_t d = e, at = e * (e + 1) / 2 + e; d < model.columns; at += ++d) {
        for (std::size_t v = 0; v < vectors; ++v)
          sums[v] = hn::MulAdd(set(factor[at]), load(tile.work + d * swap_rows + v * step), sums[v]);
      }
      for (std::size_t v = 0; v < vectors; ++v)
        store(hn::Add(sums[v], sums[v]), tile.slopes + (k * model.columns + e) * swap_rows + v * step);
    }
  }

  static void length_afresh(const SwapModel& model, const SwapTile& tile, double* out) {
    for (std::size_t at = 0; at < swap_rows; at += step) {
      Vector sum = set(0);
      for (std::size_t d = 0; d < model.columns; ++d) {
        const Vector x = load(tile.own + d * swap_rows + at);
        sum = hn::MulAdd(x, x, sum);
      }
      store(sum, out + at);
    }
  }

  static void find_least(const double* costs, engine::Range range, double* least) {
    Vector lowest[vectors];
    for (Vector& one : lowest) one = set(infinity);
    for (std::size_t k = range.first; k < range.end; ++k) {
      for (std::size_t v = 0; v < vectors; ++v)
        lowest[v] = hn::Min(lowest[v], load(costs + k * swap_rows + v * step));
    }
    for (std::size_t v = 0; v < vectors; ++v) store(lowest[v], least + v * step);
  }

  /// (y - m)^2 - (x - m)^2 = 2 (y - x) ((x + y) / 2 - m), which is exactly 0 where the value stays.
  template <bool Keep>
  static HWY_INLINE void update(const SwapModel& model, const SwapTile& tile, std::size_t column,
                                const double* from, engine::Range range, double* least) {
    Vector change[vectors], middle[vectors], lowest[vectors];
    for (std::size_t v = 0; v < vectors; ++v) {
      const Vector x = load(tile.own + column * swap_rows + v * step);
      const Vector y = load(tile.donors + column * swap_rows + v * step);
      change[v] = hn::Mul(hn::Sub(y, x), set(Form == SwapForm::cosine ? -1 : 2));
      middle[v] = hn::Mul(hn::Add(x, y), set(0.5));
      lowest[v] = set(infinity);
    }
    const double* means = &model.means[column * model.components];
    const double* scales = soft ? &model.scales[column * model.components] : nullptr;
    double* trials = tile.trials;
    for (std::size_t k = range.first; k < range.end; ++k) {
      const Vector mean = set(means[k]);
      [[maybe_unused]] const Vector scale = set(soft ? scales[k] : 1);
      for (std::size_t v = 0; v < vectors; ++v) {
        Vector slope = Form == SwapForm::cosine ? mean : hn::Sub(middle[v], mean);
        if constexpr (soft) slope = hn::Mul(slope, scale);
        const Vector cost = hn::MulAdd(change[v], slope, load(from + k * swap_rows + v * step));
        if constexpr (Keep) store(cost, trials + k * swap_rows + v * step);
        lowest[v] = hn::Min(lowest[v], cost);
      }
    }
    for (std::size_t v = 0; v < vectors; ++v) store(lowest[v], least + v * step);
  }

  /// update() and find_gaps() in one, for a diagonal mixture. `reference` is the least cost before the swap.
  static HWY_INLINE void update_gaps(const SwapModel& model, const SwapTile& tile, std::size_t column,
                                     engine::Range range, const double* reference, double* least) {
    Vector change[vectors], middle[vectors], highest[vectors];
    for (std::size_t v = 0; v < vectors; ++v) {
      const Vector x = load(tile.own + column * swap_rows + v * step);
      const Vector y = load(tile.donors + column * swap_rows + v * step);
      change[v] = hn::Mul(hn::Sub(y, x), set(2));
      middle[v] = hn::Mul(hn::Add(x, y), set(0.5));
      highest[v] = set(-infinity);
    }
    const double* means = &model.means[column * model.components];
    const double* scales = &model.scales[column * model.components];
    const double* leads = tile.leads;
    float* gaps = tile.gaps;
    for (std::size_t k = range.first; k < range.end; ++k) {
      const Vector scale = set(scales[k]);
      const Vector scaled_mean = hn::Mul(set(means[k]), scale);
      for (std::size_t v = 0; v < vectors; ++v) {
        const Vector slope = hn::NegMulAdd(middle[v], scale, scaled_mean);
        const Vector gap = hn::MulAdd(change[v], slope, load(leads + k * swap_rows + v * step));
        narrow(gap, gaps + k * swap_rows + v * step);
        highest[v] = hn::Max(highest[v], gap);
      }
    }
    for (std::size_t v = 0; v < vectors; ++v)
      store(hn::Sub(load(reference + v * step), highest[v]), least + v * step);
  }

  static void update_by_slopes(const SwapModel& model, const SwapTile& tile, std::size_t group,
                               engine::Range range) {
    const std::vector<std::size_t>& columns = (*model.groups)[group];
    const std::size_t count = columns.size();
    for (std::size_t i = 0; i < count; ++i) {
      for (std::size_t at = 0; at < swap_rows; at += step) {
        const std::size_t place = columns[i] * swap_rows + at;
        store(hn::Sub(load(tile.donors + place), load(tile.own + place)), tile.work + i * swap_rows + at);
      }
    }
    for (std::size_t k = range.first; k < range.end; ++k) {
      const double* square =
          &model.squares[model.matrix_of[k] * model.square_starts.back() + model.square_starts[group]];
      for (std::size_t at = 0; at < swap_rows; at += step) {
        Vector cost = load(tile.costs + k * swap_rows + at);
        for (std::size_t i = 0; i < count; ++i) {
          Vector slope = load(tile.slopes + (k * model.columns + columns[i]) * swap_rows + at);
          for (std::size_t j = 0; j < count; ++j)
            slope = hn::MulAdd(set(square[i * count + j]), load(tile.work + j * swap_rows + at), slope);
          cost = hn::MulAdd(slope, load(tile.work + i * swap_rows + at), cost);
        }
        store(cost, tile.trials + k * swap_rows + at);
      }
    }
  }

  static void exchange(const SwapTile& tile, const std::vector<std::size_t>& columns) {
    for (const std::size_t column : columns) {
      double* own = tile.own + column * swap_rows;
      std::swap_ranges(own, own + swap_rows, tile.donors + column * swap_rows);
    }
  }

  /// Where the swap has taken away nearly all of a huge cost, what is left of it is mostly rounding.
  static HWY_NOINLINE void mend_costs(const SwapModel& model, const SwapTile& tile,
                                      const std::vector<std::size_t>& columns, engine::Range range,
                                      double* least) {
    exchange(tile, columns);
    for (std::size_t k = range.first; k < range.end; ++k) {
      HWY_ALIGN double fresh[swap_rows] = {};
      bool known = false;
      for (std::size_t at = 0; at < swap_rows; at += step) {
        double* trial = tile.trials + k * swap_rows + at;
        const Vector cost = load(tile.costs + k * swap_rows + at);
        const auto lost =
            hn::And(hn::Gt(cost, load(tile.limits + at)), hn::Lt(load(trial), hn::Mul(cost, set(cancelled))));
        if (hn::AllFalse(D(), lost)) continue;
        if (!std::exchange(known, true)) cost_afresh(model, tile, k, fresh);
        store(hn::IfThenElse(lost, load(fresh + at), load(trial)), trial);
      }
    }
    exchange(tile, columns);
    find_least(tile.trials, range, least);
  }

  static void update_lengths(const SwapModel& model, const SwapTile& tile,
                             const std::vector<std::size_t>& columns, double* least, double* lengths) {
    HWY_ALIGN double fresh_least[swap_rows] = {};
    HWY_ALIGN double fresh_lengths[swap_rows] = {};
    bool known = false;
    for (std::size_t at = 0; at < swap_rows; at += step) {
      Vector length = load(tile.lengths + at);
      for (const std::size_t column : columns) {
        const Vector x = load(tile.own + column * swap_rows + at);
        const Vector y = load(tile.donors + column * swap_rows + at);
        length = hn::MulAdd(hn::Sub(y, x), hn::Add(x, y), length);
      }
      store(length, lengths + at);
      const auto lost = hn::Lt(length, hn::Mul(load(tile.lengths + at), set(cancelled)));
      if (hn::AllFalse(D(), lost)) continue;
      if (!std::exchange(known, true)) {
        exchange(tile, columns);
        for (std::size_t k = 0; k < model.components; ++k)
          cost_afresh(model, tile, k, tile.trials + k * swap_rows);
        length_afresh(model, tile, fresh_lengths);
        exchange(tile, columns);
        find_least(tile.trials, members(model, 0), fresh_least);
      }
      store(hn::IfThenElse(lost, load(fresh_lengths + at), length), lengths + at);
      store(hn::IfThenElse(lost, load(fresh_least + at), load(least + at)), least + at);
    }
  }

  static void find_gaps(const SwapTile& tile, const double* costs, engine::Range range,
                        const double* reference) {
    for (std::size_t k = range.first; soft && k < range.end; ++k) {
      for (std::size_t at = 0; at < swap_rows; at += step)
        narrow(hn::Sub(load(reference + at), load(costs + k * swap_rows + at)),
               tile.gaps + k * swap_rows + at);
    }
  }

  /// The sum of exp(least - cost). Float32 is enough for it, since it lies between 1 and the number of terms.
  static HWY_INLINE void add_shares(const float* gaps, engine::Range range, const double* reference,
                                    const double* least, float* totals) {
    const hn::CappedTag<float, 2 * step> floats;
    for (std::size_t at = 0; at < swap_rows; at += step)
      narrow(hn::Sub(load(reference + at), load(least + at)), totals + at);
    for (std::size_t at = 0; at < swap_rows; at += lanes<decltype(floats)>) {
      const auto top = hn::Load(floats, totals + at);
      auto total = hn::Zero(floats);
      constexpr std::size_t together = step == 8 ? 8 : 4;
      std::size_t k = range.first;
      for (; k + together <= range.end; k += together)
        total = add_exponentials<together>(floats, gaps + k * swap_rows + at, top, total);
      for (; k < range.end; ++k) total = add_exponentials<1>(floats, gaps + k * swap_rows + at, top, total);
      hn::Store(hn::Max(total, hn::Set(floats, 1.0F)), floats, totals + at);
    }
  }

  /// From the least cost of a class, and for a mixture its gaps from `reference`, to its scores.
  static HWY_INLINE void conclude(const SwapTile& tile, engine::Range range, const double* reference,
                                  const double* least, const double* lengths, double* scores) {
    HWY_ALIGN float totals[swap_rows] = {};
    const bool several = soft && range.size() > 1;
    if (several) add_shares(tile.gaps, range, reference, least, totals);
    for (std::size_t at = 0; at < swap_rows; at += step) {
      const Vector best = load(least + at);
      Vector score = hn::Neg(best);
      if constexpr (Form == SwapForm::cosine) {
        const Vector length = load(lengths + at);
        const Vector near = hn::MulAdd(hn::Div(score, hn::Sqrt(length)), set(2), set(-2));
        score = hn::IfThenElse(hn::Gt(length, set(0)), near, set(-1));  // A row of zeros stays one.
      }
      if (several) score = hn::Add(score, logarithm(D(), widen(D(), totals + at)));
      store(score, scores + at);
    }
  }
};

template <class D, SwapForm Form>
constexpr SwapRoutines swap_table{Swaps<D, Form>::score, Swaps<D, Form>::swap, losses_of_labels<D>};

template <class D>
const SwapRoutines* swap_tables() {
  static constexpr std::array tables{swap_table<D, SwapForm::distance>, swap_table<D, SwapForm::cosine>,
                                     swap_table<D, SwapForm::diagonal>, swap_table<D, SwapForm::matrix>};
  return tables.data();
}

}  // namespace mixtide::algorithms::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
