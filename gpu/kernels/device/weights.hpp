#pragma once

#include "common.hpp"

/// Row weights have the range of float64. Narrower kernels take them as shares of their block's greatest.
namespace mixtide::gpu::kernels {

MIXTIDE_DEVICE double unit_weight(const double* greatest, int block) {
  return greatest != nullptr ? greatest[block] : 1;
}

template <class Real>
MIXTIDE_DEVICE Real share_at(const Rows& rows, const double* greatest, int block, int row) {
  if (rows.weights == nullptr) return 1;
  return static_cast<Real>(greatest != nullptr ? rows.weights[row] / greatest[block] : rows.weights[row]);
}

template <>
struct Kernel<GradeWeights> : UsualKernel {
  static constexpr int warps = threads / warp_size;
  /// Bits of `found`, above those of the grades.
  static constexpr std::uint32_t beyond_split = 1U << grades;
  static constexpr std::uint32_t beyond_single = 2U << grades;
  struct Shared {
    double greatest[warps];
    std::uint32_t found[warps];
  };

  static MIXTIDE_DEVICE void run(const GradeWeights& a, Shared& shared) {
    const int block = grid_index();
    const int first = block * a.rows.block_rows;
    const int end = first + rows_in_block(a.rows, block);
    const int warp = thread_index() / warp_size;

    double greatest = 0;
    for (int row = first + thread_index(); row < end; row += threads)
      greatest = std::fmax(greatest, a.rows.weights[row]);
    for (int mask = 1; mask < warp_size; mask *= 2) greatest = std::fmax(greatest, exchange(greatest, mask));
    if (thread_index() % warp_size == 0) shared.greatest[warp] = greatest;
    barrier();
    for (const double other : shared.greatest) greatest = std::fmax(greatest, other);
    if (greatest == 0) greatest = 1;

    std::uint32_t found = 0;
    for (int row = first + thread_index(); row < end; row += threads) {
      const double share = a.rows.weights[row] / greatest;
      const double power = std::log2(std::fmax(share, least_single_share));
      const int grade = lesser(static_cast<int>(-power) / grade_power, +grades);
      a.by_row[row] = {static_cast<float>(power + grade * grade_power), grade};
      if (a.rows.weights[row] > 0) found |= share < least_single_share ? beyond_single : 1U << grade;
    }
    for (int mask = 1; mask < warp_size; mask *= 2) found |= exchange_word(found, mask);
    if (thread_index() % warp_size == 0) shared.found[warp] = found;
    barrier();
    if (thread_index() > 0) return;
    for (const std::uint32_t other : shared.found) found |= other;

    int level = a.levels[block];
    if ((found & beyond_split) != 0 && level == split_level) level = single_level;
    if ((found & beyond_single) != 0) level = double_level;
    a.levels[block] = level;
    a.greatest[block] = greatest;
    // The first sweep runs even if all weights are 0, since it is the one that sets the partials.
    found |= 1;
    const int blocks = ceil_div(a.rows.count, a.rows.block_rows);
    for (int grade = 0; grade < grades; ++grade)
      a.grade_levels[grade * blocks + block] = (found >> grade & 1) != 0 ? level : double_level;
  }
};

template <>
struct Kernel<AddGrade> : UsualKernel {
  static MIXTIDE_DEVICE void run(const AddGrade& a, Shared& /*shared*/) {
    const int strips = ceil_div(a.stage.end * a.stride, threads);
    const int block = grid_index() / strips;
    const int item = grid_index() % strips * threads + thread_index();
    if (a.stage.levels[block] != split_level || item >= a.stage.end * a.stride) return;
    const std::size_t at =
        block * a.partials.stride + cell(a.stage.components[item / a.stride], a.stride, 1 + item % a.stride);
    const double scale = bits_as<double>(static_cast<std::uint64_t>(1023 - a.grade * grade_power) << 52);
    a.partials.values[at] =
        std::fma(a.moments[at] * scale, a.greatest[block], a.grade > 0 ? a.partials.values[at] : 0);
  }
};

}  // namespace mixtide::gpu::kernels
