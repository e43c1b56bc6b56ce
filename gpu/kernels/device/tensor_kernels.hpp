#pragma once

#include "operands.hpp"
#include "tallies.hpp"
#include "tensor_tile.hpp"

/// The fast path. A mixture takes two sweeps and never stores a score: the first finds each row's likelihood,
/// and the second scores again, transposed, so that posteriors come out as the left operand of the moments.
namespace mixtide::gpu::kernels {

MIXTIDE_DEVICE float mixture_score(float product, float constant) {
  return std::fma(product, 1.0F / (1 << parameter_power), constant);
}

/// Over the four lanes that share a row.
template <class Tally>
MIXTIDE_DEVICE void merge_lanes(Tally& tally) {
  tally.merge(tally.of_lane(1));
  tally.merge(tally.of_lane(2));
}

template <Tier tier, int Steps>
struct Kernel<TensorScores<tier, Steps>> : TensorKernel<tier, Steps, TensorScores<tier, Steps>::groups> {
  using Argument = TensorScores<tier, Steps>;
  using Stream = TileStream<tier, Steps, Argument::groups>;

  static MIXTIDE_DEVICE void run(const Argument& a, typename Stream::Shared& shared) {
    const HeldTile held = HeldTile::among<Argument::groups>(tiles_per_block(a.rows));
    const int row_tiles = ceil_div(rows_in_block(a.rows, held.block), tile_size);
    if (held.first >= row_tiles || a.stage.levels[held.block] != split_level) return;
    const int count = ceil_div(a.stage.end, tile_size);
    Stream stream(shared, a.component_tiles, count);
    Fragments<Steps> rows;
    rows.load(a.row_tiles[held.block * tiles_per_block(a.rows) + held.within(row_tiles)]);

    Likelihood<float> found[2] = {Likelihood<float>::none(), Likelihood<float>::none()};
    for (int index = 0; index < count; ++index) {
      const SplitTile<Steps>& components = stream.open(index);
      Product product;
      multiply<tier, Form::rows_held>(product, rows, components);
      stream.relax(index);
      float scores[2][16];
      MIXTIDE_UNROLL
      for (int n = 0; n < 8; ++n) {
        const FloatPair constants = streamed_pair(components.first, n);
        MIXTIDE_UNROLL
        for (int i = 0; i < 4; ++i)
          scores[i / 2][2 * n + i % 2] = mixture_score(product[n][i], constants.at[i % 2]);
      }
      MIXTIDE_UNROLL
      for (int h = 0; h < 2; ++h) {
        found[h].see(scores[h], a.state.assignments != nullptr,
                     [&](int j) { return index * tile_size + streamed_item(j / 2, j % 2); });
      }
    }
    const RowTile tile = row_tile(a.rows, held.block, held.wanted);
    merge_lanes(found[0]);
    merge_lanes(found[1]);
    const int h = thread_index() % 4;
    if (h == 1) found[0] = found[1];
    if (h < 2 && held_item(h) < tile.count)
      record(a.state, a.stage, true, tile.first + held_item(h), found[0]);
  }
};

template <Tier tier, int Steps>
struct Kernel<TensorMoments<tier, Steps>> : TensorKernel<tier, Steps, TensorMoments<tier, Steps>::groups> {
  using Argument = TensorMoments<tier, Steps>;
  using Stream = TileStream<tier, Steps, Argument::groups>;
  static constexpr int strips = Steps / 4;  ///< Of 64 features.

  static MIXTIDE_DEVICE void take_posteriors(const Product& product, const float (&constants)[2],
                                             const SplitTile<Steps>& rows, Fragments<4>& posteriors,
                                             float (&counts)[2]) {
    float added[2] = {};
    MIXTIDE_UNROLL
    for (int n = 0; n < 8; ++n) {
      const FloatPair best = streamed_pair(rows.first, n);
      const FloatPair lift = streamed_pair(rows.second, n);
      MIXTIDE_UNROLL
      for (int h = 0; h < 2; ++h) {
        float pair[2];
        MIXTIDE_UNROLL
        for (int j = 0; j < 2; ++j) {
          const float power = (mixture_score(product[n][2 * h + j], constants[h]) - best.at[j]) + lift.at[j];
          // What float16 would lose must not be counted either.
          pair[j] = power_of_two(power >= posterior_power + least_posterior_power ? power : -infinity);
        }
        added[h] += pair[0] + pair[1];
        const int word = n % 2 * 2 + h;
        split_pair(pair[0], pair[1], posteriors.parts[0][n / 2][word], posteriors.parts[1][n / 2][word]);
      }
    }
    counts[0] += added[0];
    counts[1] += added[1];
  }

  /// Moves one component's sums from the frame's centre to its own mean, and into the data's units.
  static MIXTIDE_DEVICE void store(const Argument& a, int block, int component, int h, double count,
                                   const Product (&totals)[strips]) {
    constexpr double unscale = 1.0 / (1 << static_cast<int>(posterior_power));
    const int columns = a.rows.columns;
    double* sums = partials_of(a.partials, block) + cell(a.stage.components[component], 1 + 2 * columns, 1);
    count *= unscale;
    if (thread_index() % 4 == 0) sums[0] = count;
    MIXTIDE_UNROLL
    for (int i = 0; i < 2 * Steps; ++i) {
      const int step = i / 2;
      const int column = streamed_item(step, i % 2);
      if (column >= columns) continue;
      const double unit = a.units[column];
      const double mean = a.means[cell(component, columns, column)] - a.centre[column];
      const double first = totals[step / 4][step % 4 * 2][2 * h + i % 2] * unscale * unit;
      const double second = totals[step / 4][step % 4 * 2 + 1][2 * h + i % 2] * unscale * unit * unit;
      const double moved = first - count * mean;
      sums[1 + column] = moved;
      sums[1 + columns + column] = second - mean * (first + moved);
    }
  }

  static MIXTIDE_DEVICE void run(const Argument& a, typename Stream::Shared& shared) {
    const int component_tiles = ceil_div(a.stage.end, tile_size);
    const HeldTile held = HeldTile::among<Argument::groups>(component_tiles);
    if (a.stage.levels[held.block] != split_level) return;
    const int count = ceil_div(rows_in_block(a.rows, held.block), tile_size);
    Stream stream(shared, a.row_tiles + held.block * tiles_per_block(a.rows), count);
    const SplitTile<Steps>& mine = a.component_tiles[held.within(component_tiles)];
    Fragments<Steps> components;
    components.load(mine);
    const float constants[2] = {mine.first[held_item(0)], mine.first[held_item(1)]};

    float counts[2] = {};
    Product totals[strips] = {};
    for (int index = 0; index < count; ++index) {
      const SplitTile<Steps>& rows = stream.open(index);
      Product product;
      multiply<tier, Form::components_held>(product, components, rows);
      stream.relax(index);
      Fragments<4> posteriors;
      take_posteriors(product, constants, rows, posteriors, counts);
      MIXTIDE_UNROLL
      for (int strip = 0; strip < strips; ++strip) {
        multiply<tier, Form::moments>(product, posteriors, rows, 8 * strip);
        MIXTIDE_UNROLL
        for (int i = 0; i < 32; ++i) totals[strip][i / 4][i % 4] += product[i / 4][i % 4];
      }
    }
    MIXTIDE_UNROLL
    for (int h = 0; h < 2; ++h) {
      const double total = sum_lanes<4>(static_cast<double>(counts[h]));
      const int component = held.wanted * tile_size + held_item(h);
      if (component < a.stage.end) store(a, held.block, component, h, total, totals);
    }
  }
};

/// A centre scores z . c - |c|^2 / 2, which is half the squared distance below a constant of the row.
template <Tier tier, int Steps, bool Chunked>
struct Kernel<TensorNearest<tier, Steps, Chunked>>
    : TensorKernel<tier, Steps, TensorNearest<tier, Steps, Chunked>::groups> {
  using Argument = TensorNearest<tier, Steps, Chunked>;
  using Stream = TileStream<tier, Steps, Argument::groups>;

  static MIXTIDE_DEVICE void run(const Argument& a, typename Stream::Shared& shared) {
    const HeldTile held = HeldTile::among<Argument::groups>(tiles_per_block(a.rows));
    const int row_tiles = ceil_div(rows_in_block(a.rows, held.block), tile_size);
    if (held.first >= row_tiles) return;
    const int chunks = Chunked ? a.chunks : 1;
    const int count = ceil_div(a.centres, tile_size);
    Stream stream(shared, a.centre_tiles, count * chunks);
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
