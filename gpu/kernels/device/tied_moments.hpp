#pragma once

#include "patch.hpp"
#include "plain_mixture.hpp"

/// The moments of a tied mixture. The host takes the first moments' share off the pooled ones, so both are
/// summed in float64, from the same posteriors.
namespace mixtide::gpu::kernels {

/// A warp takes a row, with a lane to a column, and visits only the components that have a share of it.
template <>
struct Kernel<Residuals> : UsualKernel {
  static constexpr int warps = threads / warp_size;
  struct Shared {
    double posteriors[tile_size][warp_size + 1];  ///< By row, then component; padded against bank conflicts.
  };

  static MIXTIDE_DEVICE void take_posteriors(const Residuals& a, Shared& shared, const RowTile& tile,
                                             int first) {
    const int mine = thread_index() % tile_size;
    if (mine >= tile.count) return;
    const int row = tile.first + mine;
    const Normaliser<double> normalise{a.state.best[row], a.state.excess[row]};
    const double weight = weight_at(a.rows, row);
    for (int k = thread_index() / tile_size; k < warp_size; k += threads / tile_size) {
      double posterior = 0;
      if (first + k < a.kept.components) {
        double& kept = kept_scores(a.kept, a.rows, tile.block, first + k)[row % a.rows.block_rows];
        const double power = normalise(kept);
        if (weight > 0 && (!a.pruned || power >= least_posterior_power))
          posterior = weight * power_of_two(power);
        kept = posterior;
      }
      shared.posteriors[mine][k] = posterior;
    }
  }

  static MIXTIDE_DEVICE void add_components(const Residuals& a, int row, int first,
                                            const double* posteriors) {
    const int lane = thread_index() % warp_size;
    const int columns = a.rows.columns;
    const std::uint32_t live = ballot(first + lane < a.kept.components && posteriors[lane] > 0);
    if (live == 0 && first > 0) return;
    for (int column = lane; column < columns; column += warp_size) {
      const double value = value_at(a.rows, row, column);
      double sum = first > 0 ? a.out[cell(row, columns, column)] : 0;
      for (std::uint32_t left = live; left != 0; left &= left - 1) {
        const int k = lowest_bit(left);
        sum = std::fma(posteriors[k], value - a.means[cell(first + k, columns, column)], sum);
      }
      a.out[cell(row, columns, column)] = sum;
    }
  }

  static MIXTIDE_DEVICE void run(const Residuals& a, Shared& shared) {
    const RowTile tile = row_tile(a.rows, grid_index());
    if (tile.count <= 0) return;
    for (int first = 0; first < a.kept.components; first += warp_size) {
      if (first > 0) barrier();
      take_posteriors(a, shared, tile, first);
      barrier();
      for (int row = thread_index() / warp_size; row < tile.count; row += warps)
        add_components(a, tile.first + row, first, shared.posteriors[row]);
    }
  }
};

template <>
struct Kernel<FirstMoments> : UsualKernel {
  static constexpr int warps = threads / warp_size;
  static constexpr int span = 4;  ///< Columns that a lane sums at a time.

  static MIXTIDE_DEVICE void run(const FirstMoments& a, Shared& /*shared*/) {
    const int strips = ceil_div(a.posteriors.components, warps);
    const int block = grid_index() / strips;
    const int k = grid_index() % strips * warps + thread_index() / warp_size;
    if (k >= a.posteriors.components) return;
    const int lane = thread_index() % warp_size;
    const int columns = a.rows.columns;
    const int rows = rows_in_block(a.rows, block);
    const double* posteriors = kept_scores(a.posteriors, a.rows, block, k);
    double* sums = partials_of(a.partials, block) + cell(k, 1 + columns, 1);

    for (int start = lane; start - lane < columns; start += span * warp_size) {
      double means[span];
      double first[span] = {};
      double count = 0;
      MIXTIDE_UNROLL
      for (int i = 0; i < span; ++i)
        means[i] = a.means[cell(k, columns, lesser(start + i * warp_size, columns - 1))];
      for (int from = 0; from < rows; from += warp_size) {
        const std::uint32_t live = ballot(from + lane < rows && posteriors[from + lane] > 0);
        for (std::uint32_t left = live; left != 0; left &= left - 1) {
          const int row = from + lowest_bit(left);
          count += posteriors[row];
          MIXTIDE_UNROLL
          for (int i = 0; i < span; ++i) {
            if (start + i * warp_size >= columns) continue;
            const double value = value_at(a.rows, block * a.rows.block_rows + row, start + i * warp_size);
            first[i] = std::fma(posteriors[row], value - means[i], first[i]);
          }
        }
      }
      if (start == 0) sums[0] = count;
      MIXTIDE_UNROLL
      for (int i = 0; i < span; ++i) {
        if (start + i * warp_size < columns) sums[1 + start + i * warp_size] = first[i];
      }
    }
  }
};

template <>
struct Kernel<PooledMoments> : UsualKernel {
  using Shared = Patch<double>::Shared;

  static MIXTIDE_DEVICE void run(const PooledMoments& a, Shared& shared) {
    Patch<double> patch(a.rows.columns);
    const int block = patch.job;
    patch.sum(shared, rows_in_block(a.rows, block), [&](int within, int down, int across) {
      const int row = block * a.rows.block_rows + within;
      return Factors<double>{a.residuals[cell(row, a.rows.columns, down)],
                             value_at(a.rows, row, across) - a.centre[across]};
    });
    patch.visit([&](int down, int across, double total) {
      partials_of(a.partials, block)[down * (down + 1) / 2 + across] = total;
    });
  }
};

}  // namespace mixtide::gpu::kernels
