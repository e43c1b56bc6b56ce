#pragma once

#include "patch.hpp"
#include "plain_mixture.hpp"

namespace mixtide::gpu::kernels {

/// Lists the rows that give the component weight, from the scores that were kept. Only their products are
/// summed.
template <class Real>
struct Kernel<CrossMoments<Real>> : UsualKernel {
  using Argument = CrossMoments<Real>;
  static constexpr int warps = threads / warp_size;
  using Sums = Patch<Real>;
  struct Shared {
    typename Sums::Shared operands;
    /// Each warp lists a run of the block's rows.
    Real posteriors[warps][largest_block / warps];
    std::uint16_t rows[warps][largest_block / warps];
    int lengths[warps];
  };

  static MIXTIDE_DEVICE void list_rows(const Argument& a, Shared& shared, int block, int k) {
    const int warp = thread_index() / warp_size;
    const int lane = thread_index() % warp_size;
    const int count = rows_in_block(a.rows, block);
    const int run = ceil_div(count, threads) * warp_size;
    const double* scores = kept_scores(a.kept, a.rows, block, a.stage.components[k]);
    int length = 0;
    for (int first = warp * run; first < lesser(count, (warp + 1) * run); first += warp_size) {
      const int within = lesser(first + lane, count - 1);
      const int row = block * a.rows.block_rows + within;
      Real posterior = Normaliser<Real>::of(a.state, a.stage, row)
                           .posterior(static_cast<Real>(scores[within] - a.stage.offset));
      if (posterior > 0) posterior *= share_at<Real>(a.rows, a.greatest, block, row);
      const std::uint32_t live = ballot(first + lane < count && posterior > 0);
      if ((live >> lane & 1) != 0) {
        const int place = length + count_bits(live & ((1U << lane) - 1));
        shared.posteriors[warp][place] = posterior;
        shared.rows[warp][place] = static_cast<std::uint16_t>(within);
      }
      length += count_bits(live);
    }
    if (lane == 0) shared.lengths[warp] = length;
  }

  /// An entry of v = (1, z - mean).
  static MIXTIDE_DEVICE Real entry(const Argument& a, int k, int row, int index) {
    if (index == 0) return 1;
    const auto* mean = reinterpret_cast<const Real*>(a.table.means + cell(k, bands_of(a.rows), 0));
    return value_at<Real>(a.rows, row, index - 1) - mean[index - 1];
  }

  static MIXTIDE_DEVICE void run(const Argument& a, Shared& shared) {
    const int columns = a.rows.columns;
    Sums patch(columns + 1);
    const int block = patch.job / a.stage.end;
    const int k = patch.job % a.stage.end;
    if (k < stage_begin(a.stage, block)) return;

    list_rows(a, shared, block, k);
    barrier();
    int length = 0;
    for (const int part : shared.lengths) length += part;
    patch.sum(shared.operands, length, [&](int place, int down, int across) {
      int list = 0;
      while (place >= shared.lengths[list]) place -= shared.lengths[list++];
      const int row = block * a.rows.block_rows + shared.rows[list][place];
      const Real value = entry(a, k, row, down);
      return Factors<Real>{shared.posteriors[list][place] * value,
                           across == down ? value : entry(a, k, row, across)};
    });

    double* sums =
        partials_of(a.partials, block) + cell(a.stage.components[k], (columns + 1) * (columns + 2) / 2, 1);
    const auto unit = [&](int index) { return a.units != nullptr && index > 0 ? a.units[index - 1] : 1; };
    patch.visit([&](int down, int across, Real total) {
      sums[across == 0 ? down : columns + down * (down - 1) / 2 + across] =
          total * unit(down) * unit(across) * unit_weight(a.greatest, block);
    });
  }
};

}  // namespace mixtide::gpu::kernels
