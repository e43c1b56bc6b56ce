#pragma once

#include "full_tile.hpp"
#include "plain_tile.hpp"
#include "tallies.hpp"
#include "weights.hpp"

/// The E-step and prediction for any card and shape.
namespace mixtide::gpu::kernels {

/// Turns one row's scores in a stage into base-2 logarithms of posteriors. The best score is taken off first,
/// and exactly, so posteriors sum to 1 however far out the row lies.
template <class Real>
struct Normaliser {
  Real best;
  Real excess;

  static MIXTIDE_DEVICE Normaliser of(const RowState& state, const Stage& stage, int row) {
    const auto best = static_cast<Real>(state.best[row] - stage.offset);
    return {best, static_cast<Real>(state.excess[row])};
  }
  MIXTIDE_DEVICE Real operator()(Real score) const { return lesser<Real>(score - best, 0) - excess; }

  /// 0 for one that is dropped.
  MIXTIDE_DEVICE Real posterior(Real score) const {
    const Real power = (*this)(score);
    return sizeof(Real) == 8 || power >= least_posterior_power ? power_of_two(power) : 0;
  }
};

MIXTIDE_DEVICE double* kept_scores(const KeptScores& kept, const Rows& rows, int block, int component) {
  return kept.values + cell(block * kept.components + component, rows.block_rows, 0);
}

template <class Real, class Parameters>
using TileFor = std::conditional_t<std::is_same_v<Parameters, Table<Real>>, PlainTile<Real>, FullTile<Real>>;

template <class Real, class Parameters>
struct Kernel<PlainScores<Real, Parameters>> : UsualKernel {
  using Tile = TileFor<Real, Parameters>;
  static constexpr int residents = Tile::residents;
  struct Shared {
    typename Tile::Shared tile;
    Likelihood<Real> found[Tile::sharers][tile_size];
  };

  static MIXTIDE_DEVICE void keep(const PlainScores<Real, Parameters>& a, const RowTile& tile, int first,
                                  const Real (&scores)[Tile::span][Tile::span]) {
    MIXTIDE_UNROLL
    for (int j = 0; j < Tile::span; ++j) {
      if (first + Tile::component(j) >= a.stage.end) continue;
      double* kept = kept_scores(a.kept, a.rows, tile.block, a.stage.components[first + Tile::component(j)]) +
                     tile.first % a.rows.block_rows;
      MIXTIDE_UNROLL
      for (int i = 0; i < Tile::span; ++i) {
        if (Tile::row(i) < tile.count) kept[Tile::row(i)] = scores[i][j] + a.stage.offset;
      }
    }
  }

  static MIXTIDE_DEVICE void run(const PlainScores<Real, Parameters>& a, Shared& shared) {
    const RowTile tile = row_tile(a.rows, grid_index());
    const int begin = stage_begin(a.stage, tile.block);
    if (tile.count <= 0 || begin == a.stage.end) return;

    Likelihood<Real> found[Tile::span];
    MIXTIDE_UNROLL
    for (int i = 0; i < Tile::span; ++i) found[i] = Likelihood<Real>::none();
    for (int first = begin; first < a.stage.end; first += tile_size) {
      Real scores[Tile::span][Tile::span];
      Tile::template score<true>(shared.tile, a.rows, tile, a.table, first, a.stage.end, scores);
      if (first + Tile::component(0) >= a.stage.end) continue;
      if (a.kept.values != nullptr) keep(a, tile, first, scores);
      MIXTIDE_UNROLL
      for (int i = 0; i < Tile::span; ++i) {
        found[i].see(scores[i], true, [&](int j) { return first + Tile::component(j); });
      }
    }
    MIXTIDE_UNROLL
    for (int i = 0; i < Tile::span; ++i) shared.found[Tile::sharer()][Tile::row(i)] = found[i];
    barrier();
    const int row = thread_index();
    if (row >= tile.count) return;
    Likelihood<Real> all = shared.found[0][row];
    for (int other = 1; other < Tile::sharers && begin + Tile::component(0, other) < a.stage.end; ++other) {
      all.merge(shared.found[other][row]);
    }
    record(a.state, a.stage, begin == 0, tile.first + row, all);
  }
};

/// Scores each tile of rows again. A warp then takes a component, with a lane to a column, and visits only
/// the rows that give it weight.
template <class Real>
struct Kernel<PlainMoments<Real>> : UsualKernel {
  using Tile = PlainTile<Real>;
  static constexpr int residents = 8 / sizeof(Real);
  static constexpr int warps = threads / warp_size;
  struct Shared {
    typename Tile::Shared tile;
    Real posteriors[tile_size][tile_size];  ///< By component, then row.
  };

  static MIXTIDE_DEVICE double* sums_of(const PlainMoments<Real>& a, int block, int component) {
    return partials_of(a.partials, block) + cell(a.stage.components[component], 1 + 2 * a.rows.columns, 1);
  }

  static MIXTIDE_DEVICE void add_rows(const PlainMoments<Real>& a, const RowTile& tile, int component,
                                      const Real (&posteriors)[tile_size]) {
    const int lane = thread_index() % warp_size;
    const int columns = a.rows.columns;
    const std::uint32_t live[2] = {ballot(posteriors[lane] > 0), ballot(posteriors[warp_size + lane] > 0)};
    if ((live[0] | live[1]) == 0) return;
    double* sums = sums_of(a, tile.block, component);
    const double greatest = unit_weight(a.greatest, tile.block);
    for (int column = lane; column < columns; column += warp_size) {
      const Real mean = a.table.means[cell(component, columns, column)];
      const double unit = a.units != nullptr ? a.units[column] : 1;
      const double before[3] = {column == 0 ? sums[0] : 0, sums[1 + column], sums[1 + columns + column]};
      Real count = 0;
      Real first = 0;
      Real second = 0;
      MIXTIDE_UNROLL
      for (int half = 0; half < 2; ++half) {
        for (std::uint32_t left = live[half]; left != 0; left &= left - 1) {
          const int row = half * warp_size + lowest_bit(left);
          const Real difference = value_at<Real>(a.rows, tile.first + row, column) - mean;
          const Real weighted = posteriors[row] * difference;
          count += posteriors[row];
          first += weighted;
          second = std::fma(weighted, difference, second);
        }
      }
      if (column == 0) sums[0] = std::fma(static_cast<double>(count), greatest, before[0]);
      sums[1 + column] = std::fma(static_cast<double>(first), unit * greatest, before[1]);
      sums[1 + columns + column] = std::fma(second * unit, unit * greatest, before[2]);
    }
  }

  static MIXTIDE_DEVICE void run(const PlainMoments<Real>& a, Shared& shared) {
    const int strips = ceil_div(a.stage.end, tile_size);
    const int block = grid_index() / strips;
    const int first = stage_begin(a.stage, block) + grid_index() % strips * tile_size;
    const int count = lesser(tile_size, a.stage.end - first);
    if (count <= 0) return;
    const int warp = thread_index() / warp_size;

    // Each sum is only ever touched by one thread.
    for (int k = warp; k < count; k += warps) {
      double* sums = sums_of(a, block, first + k);
      for (int column = thread_index() % warp_size; column < a.rows.columns; column += warp_size) {
        if (column == 0) sums[0] = 0;
        sums[1 + column] = sums[1 + a.rows.columns + column] = 0;
      }
    }
    for (int index = 0; index * tile_size < rows_in_block(a.rows, block); ++index) {
      const RowTile tile = row_tile(a.rows, block, index);
      Real scores[Tile::span][Tile::span];
      Tile::template score<true>(shared.tile, a.rows, tile, a.table, first, a.stage.end, scores);
      if (Tile::component(0) < count) {
        MIXTIDE_UNROLL
        for (int i = 0; i < Tile::span; ++i) {
          const int row = Tile::row(i);
          const int real_row = tile.first + lesser(row, tile.count - 1);
          const auto normalise = Normaliser<Real>::of(a.state, a.stage, real_row);
          const Real share = share_at<Real>(a.rows, a.greatest, block, real_row);
          MIXTIDE_UNROLL
          for (int j = 0; j < Tile::span; ++j) {
            shared.posteriors[Tile::component(j)][row] =
                row < tile.count ? normalise.posterior(scores[i][j]) * share : 0;
          }
        }
      }
      barrier();
      for (int k = warp; k < count; k += warps) add_rows(a, tile, first + k, shared.posteriors[k]);
    }
  }
};

/// One row's best components so far, in its part of the output, with the worst at the root.
struct Heap {
  float* keys;
  std::int32_t* components;

  /// Puts an entry in the root's place, among the first `size`.
  MIXTIDE_DEVICE void replace_root(int size, float key, int component) const {
    int at = 0;
    for (int child = 1; child < size; child = 2 * at + 1) {
      if (child + 1 < size && beats(keys[child], components[child], keys[child + 1], components[child + 1])) {
        ++child;
      }
      if (!beats(key, component, keys[child], components[child])) break;
      keys[at] = keys[child];
      components[at] = components[child];
      at = child;
    }
    keys[at] = key;
    components[at] = component;
  }

  MIXTIDE_DEVICE void sort(int size) const {
    for (int last = size - 1; last > 0; --last) {
      const float key = keys[0];
      const int component = components[0];
      replace_root(last, keys[last], components[last]);
      keys[last] = key;
      components[last] = component;
    }
  }
};

template <class Real, class Parameters>
struct Kernel<TopPosteriors<Real, Parameters>> : UsualKernel {
  using Tile = TileFor<Real, Parameters>;
  static constexpr int residents = Tile::residents;
  struct Shared {
    typename Tile::Shared tile;
    Real scores[tile_size][tile_size];  ///< By component, then row.
    int components[tile_size];
  };

  static MIXTIDE_DEVICE void run(const TopPosteriors<Real, Parameters>& a, Shared& shared) {
    const RowTile tile = row_tile(a.rows, grid_index());
    if (tile.count <= 0) return;
    const int begin = stage_begin(a.stage, tile.block);
    const bool owner = thread_index() < tile.count;
    const int row = tile.first + (owner ? thread_index() : 0);
    const Heap heap{a.posteriors + cell(row, a.wanted, 0), a.components + cell(row, a.wanted, 0)};
    const auto normalise = Normaliser<Real>::of(a.state, a.stage, row);
    const int assigned = a.state.assignments[row];

    for (int i = 0; owner && begin == 0 && i < a.wanted; ++i) {
      heap.keys[i] = -infinity;
      heap.components[i] = no_component;
    }
    for (int first = begin; first < a.stage.end; first += tile_size) {
      Real scores[Tile::span][Tile::span];
      Tile::template score<true>(shared.tile, a.rows, tile, a.table, first, a.stage.end, scores);
      MIXTIDE_UNROLL
      for (int i = 0; i < Tile::span; ++i) {
        MIXTIDE_UNROLL
        for (int j = 0; j < Tile::span; ++j) shared.scores[Tile::component(j)][Tile::row(i)] = scores[i][j];
      }
      const int count = lesser(tile_size, a.stage.end - first);
      if (thread_index() < count)
        shared.components[thread_index()] = a.stage.components[first + thread_index()];
      barrier();
      if (!owner) continue;
      // Listing the candidates first lets the lanes of a warp work on their heaps side by side.
      const auto key_of = [&](int k) {
        // Tensor cores may have chosen among near equals, and their choice stays first.
        return shared.components[k] == assigned
                   ? infinity
                   : static_cast<float>(normalise(shared.scores[k][thread_index()]));
      };
      for (int from = 0; from < count; from += warp_size) {
        const float worst = heap.keys[0];
        std::uint32_t candidates = 0;
        for (int k = from; k < lesser(count, from + warp_size); ++k)
          candidates |= (key_of(k) >= worst ? 1U : 0U) << (k - from);
        for (; candidates != 0; candidates &= candidates - 1) {
          const int k = from + lowest_bit(candidates);
          if (beats(key_of(k), shared.components[k], heap.keys[0], heap.components[0]))
            heap.replace_root(a.wanted, key_of(k), shared.components[k]);
        }
      }
    }
    if (sizeof(Real) == 4 || !owner) return;
    heap.sort(a.wanted);
    heap.keys[0] = static_cast<float>(-normalise.excess);
    for (int i = 0; i < a.wanted; ++i) heap.keys[i] = std::exp2(heap.keys[i]);
  }
};

}  // namespace mixtide::gpu::kernels
