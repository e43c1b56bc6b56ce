#pragma once

#include "operands.hpp"
#include "tallies.hpp"
#include "tensor_tile.hpp"

/// The E-step on tensor cores. A first sweep finds each row's likelihood, and its best score in each tile of
/// components. Those tell which rows give weight to each team of tiles. The second sweep scores such pairs
/// again, transposed, so that their posteriors come out as the left operand of the moments.
namespace mixtide::gpu::kernels {

MIXTIDE_DEVICE float mixture_score(float product, float constant) {
  return std::fma(product, 1.0F / (1 << parameter_power), constant);
}

/// The base-2 logarithm of a posterior times 2^posterior_power.
MIXTIDE_DEVICE float lifted(float score, float best, float lift) { return (score - best) + lift; }

MIXTIDE_DEVICE bool is_kept(float power) { return power >= posterior_power + least_posterior_power; }

template <Tier tier, int Steps>
struct Kernel<TensorScores<tier, Steps>> : TensorKernel<tier, Steps, TensorScores<tier, Steps>::groups> {
  using Argument = TensorScores<tier, Steps>;
  using Stream = typename Kernel::TensorKernel::Stream;

  /// Of the four lanes that share two rows, the even ones merge the first's and the odd ones the second's.
  static MIXTIDE_DEVICE void note_summits(const Argument& a, const HeldTile& held, int list, float first,
                                          float second) {
    const int h = thread_index() % 2;
    float summit = std::fmax(h == 0 ? first : second, exchange(h == 0 ? second : first, 1));
    summit = std::fmax(summit, exchange(summit, 2));
    const int row = held.wanted * tile_size + held_item(h);
    if (thread_index() % 4 < 2 && row < a.rows.block_rows)
      a.summits[cell(list, a.rows.block_rows, row)] = summit;
  }

  static MIXTIDE_DEVICE void run(const Argument& a, typename Stream::Shared& shared) {
    const HeldTile held = HeldTile::among<Argument::groups>(tiles_per_block(a.rows));
    const int row_tiles = ceil_div(rows_in_block(a.rows, held.block), tile_size);
    if (held.first >= row_tiles || a.stage.levels[held.block] != split_level) return;
    const int count = ceil_div(a.stage.end, tile_size);
    Stream stream(shared, {a.component_tiles}, count);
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
      float summits[2];
      MIXTIDE_UNROLL
      for (int h = 0; h < 2; ++h) {
        summits[h] = found[h].see(scores[h], a.state.assignments != nullptr,
                                  [&](int j) { return index * tile_size + streamed_item(j / 2, j % 2); });
      }
      if (a.summits != nullptr) note_summits(a, held, held.block * count + index, summits[0], summits[1]);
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

template <>
struct Kernel<ListLiveRows> : UsualKernel {
  static constexpr int warps = threads / warp_size;
  /// Rows for each thread. A warp's follow one another.
  static constexpr int share = largest_block / threads;
  struct Shared {
    int counts[warps];
  };

  static MIXTIDE_DEVICE void put(LiveTile* list, int place, int row, float best, float lift) {
    LiveTile& tile = list[place / tile_size];
    tile.first[place % tile_size] = best;
    tile.second[place % tile_size] = lift;
    tile.rows[place % tile_size] = static_cast<std::uint16_t>(row);
  }

  static MIXTIDE_DEVICE void run(const ListLiveRows& a, Shared& shared) {
    const int tiles = ceil_div(a.stage.end, tile_size);
    const int teams = ceil_div(tiles, team_tiles);
    const int block = grid_index() / teams;
    if (a.stage.levels[block] != split_level) return;
    const int count = rows_in_block(a.rows, block);
    const int warp = thread_index() / warp_size;
    const int lane = thread_index() % warp_size;
    const int first_row = warp * share * warp_size + lane;

    float best[share];
    float lift[share];
    float summits[share];
    MIXTIDE_UNROLL
    for (int i = 0; i < share; ++i) {
      const int row = lesser(first_row + i * warp_size, count - 1);
      best[i] = static_cast<float>(a.state.best[block * a.rows.block_rows + row] - a.stage.offset);
      lift[i] = static_cast<float>(posterior_power - a.state.excess[block * a.rows.block_rows + row]);
      summits[i] = -infinity;
      MIXTIDE_UNROLL
      for (int member = 0; member < team_tiles; ++member) {
        const int tile = lesser(grid_index() % teams * team_tiles + member, tiles - 1);
        summits[i] = std::fmax(summits[i], a.summits[cell(block * tiles + tile, a.rows.block_rows, row)]);
      }
    }
    if (a.by_row != nullptr) {
      MIXTIDE_UNROLL
      for (int i = 0; i < share; ++i) {
        const Grade weight =
            a.by_row[block * a.rows.block_rows + lesser(first_row + i * warp_size, count - 1)];
        lift[i] = weight.grade == a.grade ? lift[i] + weight.power : -infinity;
      }
    }
    std::uint32_t live[share];
    int found = 0;
    MIXTIDE_UNROLL
    for (int i = 0; i < share; ++i) {
      const bool any = first_row - lane + i * warp_size < count;
      live[i] =
          any ? ballot(first_row + i * warp_size < count && is_kept(lifted(summits[i], best[i], lift[i])))
              : 0;
      found += count_bits(live[i]);
    }
    if (lane == 0) shared.counts[warp] = found;
    barrier();

    int place = 0;
    int length = 0;
    for (int other = 0; other < warps; ++other) {
      place = other == warp ? length : place;
      length += shared.counts[other];
    }
    LiveTile* list = a.lists.tiles + cell(grid_index(), tiles_per_block(a.rows), 0);
    MIXTIDE_UNROLL
    for (int i = 0; i < share; ++i) {
      if ((live[i] >> lane & 1) != 0) {
        put(list, place + count_bits(live[i] & ((1U << lane) - 1)), first_row + i * warp_size, best[i],
            lift[i]);
      }
      place += count_bits(live[i]);
    }
    const int padded = ceil_div(length, tile_size);
    if (length + thread_index() < padded * tile_size) put(list, length + thread_index(), 0, infinity, 0);
    if (thread_index() == 0) a.lists.lengths[grid_index()] = padded;
  }
};

/// A source for TileStream: the rows of a list, gathered from their block's tiles.
template <int Steps>
struct ListedRows {
  const SplitTile<Steps>* tiles;
  const LiveTile* list;
  int row;  ///< This thread's in the next tile, loaded a turn early.

  static MIXTIDE_DEVICE int row_in(const LiveTile& tile) { return tile.rows[thread_index() % tile_size]; }

  MIXTIDE_DEVICE void copy(SplitTile<Steps>& tile, int index, int count) {
    // Each 1,024 bytes hold 16 of every row.
    auto* to = reinterpret_cast<char*>(tile.parts) + 16 * thread_index();
    const auto* from = reinterpret_cast<const char*>(tiles[row / tile_size].parts) +
                       16 * (thread_index() / tile_size * tile_size + row % tile_size);
    MIXTIDE_UNROLL
    for (int at = 0; at < static_cast<int>(sizeof tile.parts); at += 16 * team_tiles * group_threads) {
      start_copy(to + at, from + at);
    }
    if (thread_index() < warp_size) {
      start_copy(to + sizeof tile.parts, reinterpret_cast<const char*>(list + index) + 16 * thread_index());
    }
    if (index + 1 < count) row = row_in(list[index + 1]);
  }
};

template <Tier tier, int Steps>
struct Kernel<TensorMoments<tier, Steps>> : TensorKernel<tier, Steps, team_tiles, ListedRows<Steps>> {
  using Argument = TensorMoments<tier, Steps>;
  using Stream = typename Kernel::TensorKernel::Stream;
  static constexpr int strips = Steps / 4;  ///< Of 64 features.
  /// mma.sync needs registers for its right operand too. To avoid spills, the components are loaded again for
  /// each tile, and a branch that is never taken keeps ptxas from overlapping the strips.
  static constexpr bool crowded = tier == Tier::mma && strips > 1;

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
          const float power =
              lifted(mixture_score(product[n][2 * h + j], constants[h]), best.at[j], lift.at[j]);
          // What float16 would lose must not be counted either.
          pair[j] = power_of_two(is_kept(power) ? power : -infinity);
        }
        added[h] += pair[0] + pair[1];
        const int word = n % 2 * 2 + h;
        split_pair(pair[0], pair[1], posteriors.parts[0][n / 2][word], posteriors.parts[1][n / 2][word]);
      }
    }
    counts[0] += added[0];
    counts[1] += added[1];
  }

  /// Moves the sums from the frame's centre to each component's own mean, and into the data's units.
  static MIXTIDE_DEVICE void store(const Argument& a, const HeldTile& held, const float (&counts)[2],
                                   const Product (&totals)[strips]) {
    constexpr double unscale = 1.0 / (1 << static_cast<int>(posterior_power));
    const int columns = a.rows.columns;
    MIXTIDE_UNROLL
    for (int h = 0; h < 2; ++h) {
      const double count = sum_lanes<4>(static_cast<double>(counts[h])) * unscale;
      const int component = held.wanted * tile_size + held_item(h);
      if (component >= a.stage.end) continue;
      double* sums =
          partials_of(a.partials, held.block) + cell(a.stage.components[component], 1 + 2 * columns, 1);
      // All loads come before the first store, so that they are in flight together.
      double means[2 * Steps];
      double units[2 * Steps];
      MIXTIDE_UNROLL
      for (int i = 0; i < 2 * Steps; ++i) {
        const int column = lesser(streamed_item(i / 2, i % 2), columns - 1);
        means[i] = a.means[cell(component, columns, column)] - a.centre[column];
        units[i] = a.units[column];
      }
      if (thread_index() % 4 == 0) sums[0] = count;
      MIXTIDE_UNROLL
      for (int i = 0; i < 2 * Steps; ++i) {
        const int step = i / 2;
        const int column = streamed_item(step, i % 2);
        const double first = totals[step / 4][step % 4 * 2][2 * h + i % 2] * unscale * units[i];
        const double second =
            totals[step / 4][step % 4 * 2 + 1][2 * h + i % 2] * unscale * units[i] * units[i];
        const double moved = first - count * means[i];
        if (column >= columns) continue;
        sums[1 + column] = moved;
        sums[1 + columns + column] = second - means[i] * (first + moved);
      }
    }
  }

  static MIXTIDE_DEVICE void run(const Argument& a, typename Stream::Shared& shared) {
    const int component_tiles = ceil_div(a.stage.end, tile_size);
    const HeldTile held = HeldTile::among<team_tiles>(component_tiles);
    if (a.stage.levels[held.block] != split_level) return;
    const int count = a.lists.lengths[grid_index()];
    const LiveTile* list = a.lists.tiles + cell(grid_index(), tiles_per_block(a.rows), 0);
    Stream stream(shared,
                  {a.row_tiles + held.block * tiles_per_block(a.rows), list,
                   count > 0 ? ListedRows<Steps>::row_in(list[0]) : 0},
                  count);
    const SplitTile<Steps>& mine = a.component_tiles[held.within(component_tiles)];
    Fragments<Steps> components;
    components.load(mine);
    const float constants[2] = {mine.first[held_item(0)], mine.first[held_item(1)]};

    float counts[2] = {};
    Product totals[strips] = {};
    for (int index = 0; index < count; ++index) {
      const SplitTile<Steps>& rows = stream.open(index);
      Product product;
      if (crowded) components.load(mine);
      multiply<tier, Form::components_held>(product, components, rows);
      stream.relax(index);
      Fragments<4> posteriors;
      take_posteriors(product, constants, rows, posteriors, counts);
      MIXTIDE_UNROLL
      for (int strip = 0; strip < strips; ++strip) {
        if (crowded && 32 * strip >= a.rows.columns) continue;
        multiply<tier, Form::moments>(product, posteriors, rows, 8 * strip);
        MIXTIDE_UNROLL
        for (int i = 0; i < 32; ++i) totals[strip][i / 4][i % 4] += product[i / 4][i % 4];
      }
    }
    store(a, held, counts, totals);
  }
};

}  // namespace mixtide::gpu::kernels
