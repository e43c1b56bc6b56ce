#pragma once

#include "tallies.hpp"
#include "tensor_tile.hpp"

namespace mixtide::gpu::kernels {

/// A centre scores z . c - |c|^2 / 2, which is half the squared distance below a constant of the row.
template <Tier tier, int Steps, bool Chunked>
struct Kernel<TensorNearest<tier, Steps, Chunked>>
    : TensorKernel<tier, Steps, TensorNearest<tier, Steps, Chunked>::groups> {
  using Argument = TensorNearest<tier, Steps, Chunked>;
  using Stream = typename Kernel::TensorKernel::Stream;

  static MIXTIDE_DEVICE void run(const Argument& a, typename Stream::Shared& shared) {
    const HeldTile held = HeldTile::among<Argument::groups>(tiles_per_block(a.rows));
    const int row_tiles = ceil_div(rows_in_block(a.rows, held.block), tile_size);
    if (held.first >= row_tiles) return;
    const int chunks = Chunked ? a.chunks : 1;
    const int count = ceil_div(a.centres, tile_size);
    Stream stream(shared, {a.centre_tiles}, count * chunks);
    const SplitTile<Steps>* mine =
        a.row_tiles + cell(held.block * tiles_per_block(a.rows) + held.within(row_tiles), chunks, 0);
    Fragments<Steps> rows;
    rows.load(mine[0]);

    Podium<float> found[2] = {Podium<float>::none(), Podium<float>::none()};
    for (int index = 0; index < count; ++index) {
      Product scores;
      for (int chunk = 0; chunk < chunks; ++chunk) {
        const SplitTile<Steps>& centres = stream.open(index * chunks + chunk);
        Product product;
        multiply<tier, Form::rows_held>(product, rows, centres);
        if (Chunked) rows.load(mine[chunk + 1 < chunks ? chunk + 1 : 0]);
        stream.relax(index * chunks + chunk);
        MIXTIDE_UNROLL
        for (int n = 0; n < 8; ++n) {
          const FloatPair constants = streamed_pair(centres.first, n);
          MIXTIDE_UNROLL
          for (int i = 0; i < 4; ++i)
            scores[n][i] = product[n][i] + (chunk == 0 ? constants.at[i % 2] : scores[n][i]);
        }
      }
      // Positions within the tile are constants, which spares an addition per score.
      const float before[2] = {found[0].best, found[1].best};
      const int indices[2] = {found[0].index, found[1].index};
      MIXTIDE_UNROLL
      for (int i = 0; i < 32; ++i) found[i % 4 / 2].see(scores[i / 4][i % 4], i / 4 * 8 + i % 2);
      MIXTIDE_UNROLL
      for (int h = 0; h < 2; ++h) {
        found[h].index =
            found[h].best > before[h] ? found[h].index + index * tile_size + streamed_item(0, 0) : indices[h];
      }
    }
    const RowTile tile = row_tile(a.rows, held.block, held.wanted);
    MIXTIDE_UNROLL
    for (int h = 0; h < 2; ++h) {
      merge_lanes(found[h]);
      if (thread_index() % 4 != 0 || held_item(h) >= tile.count) continue;
      a.nearest.assignments[tile.first + held_item(h)] = found[h].index;
      a.nearest.squares[tile.first + held_item(h)] = 2 * (found[h].best - found[h].second);
    }
  }
};

}  // namespace mixtide::gpu::kernels
