#pragma once

#include "common.hpp"

/// From rows to blocks' sums in a fixed order, and from there to exact sums.
namespace mixtide::gpu::kernels {

/// One sum of engine::ExactSums, in registers.
class ExactSum {
 public:
  MIXTIDE_DEVICE ExactSum(const Accumulator& from, std::size_t index) : peak_(from.peaks[index]) {
    MIXTIDE_UNROLL
    for (int j = 0; j < digits; ++j) totals_[j] = from.totals[j * from.sums + index];
  }

  MIXTIDE_DEVICE void store(const Accumulator& to, std::size_t index) const {
    to.peaks[index] = peak_;
    MIXTIDE_UNROLL
    for (int j = 0; j < digits; ++j) to.totals[j * to.sums + index] = totals_[j];
  }

  MIXTIDE_DEVICE void raise(std::uint64_t peak) {
    for (int step = 0; step < digits && peak_ + step < peak; ++step) {
      totals_[2] = totals_[1];
      totals_[1] = totals_[0];
      totals_[0] = 0;
    }
    if (peak > peak_) peak_ = peak;
  }

  MIXTIDE_DEVICE void add(double term) {
    if (!(std::fabs(term) <= 0x1p1022)) peak_ = spoilt_peak;
    if (peak_ == spoilt_peak) return;
    while (std::fabs(term * scale()) > 0x1p31) raise(peak_ + 1);
    // Adding 1.5 * 2^52 rounds to an integer and leaves it in the low bits.
    constexpr double shifter = 0x1.8p52;
    double rest = term * scale();
    MIXTIDE_UNROLL
    for (int j = 0; j < digits; ++j) {
      const double shifted = rest + shifter;
      totals_[j] += bits_as<std::int64_t>(shifted) - bits_as<std::int64_t>(shifter);
      rest = (rest - (shifted - shifter)) * 0x1p32;
    }
  }

 private:
  MIXTIDE_DEVICE double scale() const {
    return bits_as<double>((1023 - 32 * lowest_place - 32 * peak_) << 52);
  }

  std::uint64_t peak_;
  std::int64_t totals_[digits];
};

template <>
struct Kernel<Fold> : UsualKernel {
  static MIXTIDE_DEVICE void run(const Fold& a, Shared& /*shared*/) {
    const std::size_t index = item_index();
    if (index >= a.accumulator.sums) return;
    const bool slotted = a.slots != nullptr && index > 0;
    const int cluster = slotted ? static_cast<int>((index - 1) / a.cluster_stride) : 0;
    const std::size_t within = index - cell(cluster, a.cluster_stride, 0);

    ExactSum sum(a.accumulator, index);
    constexpr int ahead = 8;  // Loads in flight.
    for (int first = 0; first < a.blocks; first += ahead) {
      int slots[ahead];
      double terms[ahead];
      MIXTIDE_UNROLL
      for (int i = 0; i < ahead; ++i) {
        slots[i] = first + i >= a.blocks ? -1 : slotted ? a.slots[cell(first + i, a.clusters, cluster)] : 0;
      }
      MIXTIDE_UNROLL
      for (int i = 0; i < ahead; ++i) {
        terms[i] = slots[i] < 0
                       ? 0
                       : partials_of(a.partials, first + i)[cell(slots[i], a.cluster_stride, 0) + within];
      }
      MIXTIDE_UNROLL
      for (int i = 0; i < ahead; ++i) {
        if (terms[i] != 0) sum.add(terms[i]);
      }
    }
    sum.store(a.accumulator, index);
  }
};

template <>
struct Kernel<Align> : UsualKernel {
  static MIXTIDE_DEVICE void run(const Align& a, Shared& /*shared*/) {
    const std::size_t index = item_index();
    if (index < a.accumulator.sums) {
      ExactSum sum(a.accumulator, index);
      sum.raise(a.agreed[index]);
      sum.store(a.accumulator, index);
    } else if (index < a.peaks) {
      a.accumulator.peaks[index] = a.agreed[index];
    }
  }
};

template <>
struct Kernel<ColumnSums> : UsualKernel {
  static constexpr int warps = threads / warp_size;
  struct Shared {
    double found[5][warps][warp_size];
  };

  /// Unsigned, in the order of the values, and never 0.
  static MIXTIDE_DEVICE std::uint64_t key_of(double value) {
    const auto bits = bits_as<std::uint64_t>(value + 0.0);
    return bits >> 63 ? ~bits : bits | std::uint64_t{1} << 63;
  }

  static MIXTIDE_DEVICE void run(const ColumnSums& a, Shared& shared) {
    const int columns = a.rows.columns;
    const int strips = ceil_div(columns, warp_size);
    const int block = grid_index() / strips;
    const int warp = thread_index() / warp_size;
    const int lane = thread_index() % warp_size;
    const int column = grid_index() % strips * warp_size + lane;
    const int count = rows_in_block(a.rows, block);

    double total = 0;
    double first = 0;
    double second = 0;
    double greatest = -infinity;
    double least = infinity;
    if (column < columns) {
      const double origin = a.origin[column];
      for (int row = warp; row < count; row += warps) {
        const double value = value_at(a.rows, block * a.rows.block_rows + row, column);
        const double weight = weight_at(a.rows, block * a.rows.block_rows + row);
        if (weight == 0) continue;
        const double weighted = weight * (value - origin);
        total += weight;
        first += weighted;
        second = std::fma(weighted, value - origin, second);
        greatest = std::fmax(greatest, value);
        least = std::fmin(least, value);
      }
    }
    shared.found[0][warp][lane] = first;
    shared.found[1][warp][lane] = second;
    shared.found[2][warp][lane] = greatest;
    shared.found[3][warp][lane] = least;
    shared.found[4][warp][lane] = total;
    barrier();
    if (warp > 0 || column >= columns) return;
    for (int other = 1; other < warps; ++other) {
      first += shared.found[0][other][lane];
      second += shared.found[1][other][lane];
      greatest = std::fmax(greatest, shared.found[2][other][lane]);
      least = std::fmin(least, shared.found[3][other][lane]);
      total += shared.found[4][other][lane];
    }
    double* sums = partials_of(a.partials, block);
    if (column == 0) {
      sums[0] = 0;
      sums[1] = total;
    }
    sums[2 + column] = first;
    sums[2 + columns + column] = second;
    atomic_max(a.extremes + column, key_of(greatest));
    atomic_max(a.extremes + columns + column, key_of(-least));
  }
};

template <>
struct Kernel<TotalScores> : UsualKernel {
  struct Shared {
    double totals[threads / warp_size];
  };

  static MIXTIDE_DEVICE void run(const TotalScores& a, Shared& shared) {
    const int block = grid_index();
    const int count = rows_in_block(a.rows, block);
    double total = 0;
    for (int i = thread_index(); i < count; i += threads) {
      const int row = block * a.rows.block_rows + i;
      const double score =
          (a.state.best[row] + (a.state.excess != nullptr ? a.state.excess[row] : 0)) * a.unit;
      if (a.scores != nullptr) a.scores[row] = score;
      const double weight = weight_at(a.rows, row);
      total += weight > 0 ? weight * score : 0;
    }
    total = sum_lanes<warp_size>(total);
    if (thread_index() % warp_size == 0) shared.totals[thread_index() / warp_size] = total;
    barrier();
    if (thread_index() > 0) return;
    for (int warp = 1; warp < threads / warp_size; ++warp) total += shared.totals[warp];
    partials_of(a.partials, block)[0] = total;
  }
};

}  // namespace mixtide::gpu::kernels
