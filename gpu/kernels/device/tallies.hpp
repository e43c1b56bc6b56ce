#pragma once

#include "common.hpp"

/// What a thread remembers of one row's scores while the components go by, in rising order.
namespace mixtide::gpu::kernels {

/// Finite, so that scores of minus infinity leave no NaN.
template <class Real>
inline constexpr Real lowest_score = sizeof(Real) == 4 ? -0x1.fffffep127 : -0x1.fffffffffffffp1023;

template <class Real>
MIXTIDE_DEVICE bool beats(Real score, int index, Real other_score, int other_index) {
  return score > other_score || (score == other_score && index < other_index);
}

/// For a mixture: the best score, and the sum of 2^(score - best).
template <class Real>
struct Likelihood {
  Real best;
  Real sum;
  int index;

  static MIXTIDE_DEVICE Likelihood none() { return {lowest_score<Real>, 0, 0}; }

  /// `index_of` maps a position in `scores` to its component; it is used only if `indexed`. Returns the best
  /// of `scores`.
  template <int Count, class IndexOf>
  MIXTIDE_DEVICE Real see(const Real (&scores)[Count], bool indexed, IndexOf index_of) {
    Real summit = scores[0];
    MIXTIDE_UNROLL
    for (int j = 1; j < Count; ++j) summit = std::fmax(summit, scores[j]);
    const Real top = std::fmax(best, summit);
    if (indexed && top > best) {
      MIXTIDE_UNROLL
      for (int j = Count - 1; j >= 0; --j) index = scores[j] == top ? index_of(j) : index;
    }
    Real added = power_of_two(scores[0] - top);
    MIXTIDE_UNROLL
    for (int j = 1; j < Count; ++j) added += power_of_two(scores[j] - top);
    sum = std::fma(sum, power_of_two(best - top), added);
    best = top;
    return summit;
  }

  MIXTIDE_DEVICE void merge(const Likelihood& other) {
    const Real top = std::fmax(best, other.best);
    sum = sum * power_of_two(best - top) + other.sum * power_of_two(other.best - top);
    if (beats(other.best, other.index, best, index)) index = other.index;
    best = top;
  }

  MIXTIDE_DEVICE Likelihood of_lane(int mask) const {
    return {exchange(best, mask), exchange(sum, mask), exchange(index, mask)};
  }
};

/// For k-means: the two best scores.
template <class Real>
struct Podium {
  Real best;
  Real second;
  int index;

  static MIXTIDE_DEVICE Podium none() { return {lowest_score<Real>, lowest_score<Real>, 0}; }

  MIXTIDE_DEVICE void see(Real score, int centre) {
    second = std::fmax(second, std::fmin(best, score));
    index = score > best ? centre : index;
    best = std::fmax(best, score);
  }

  MIXTIDE_DEVICE void merge(const Podium& other) {
    second = std::fmax(std::fmax(second, other.second), std::fmin(best, other.best));
    if (beats(other.best, other.index, best, index)) index = other.index;
    best = std::fmax(best, other.best);
  }

  MIXTIDE_DEVICE Podium of_lane(int mask) const {
    return {exchange(best, mask), exchange(second, mask), exchange(index, mask)};
  }
};

/// The first component that a stage scores in a block; its end if there is none.
MIXTIDE_DEVICE int stage_begin(const Stage& stage, int block) {
  const int level = stage.levels[block];
  return level > stage.level ? stage.end : level == stage.level ? 0 : stage.begin;
}

/// Adds a stage's result for a row to that of the stages before it, unless it is the `first`.
template <class Real>
MIXTIDE_DEVICE void record(const RowState& state, const Stage& stage, bool first, int row,
                           const Likelihood<Real>& found) {
  const bool indexed = state.assignments != nullptr;
  Likelihood<double> all{found.sum > 0 ? found.best + stage.offset : lowest_score<double>, found.sum,
                         indexed ? stage.components[found.index] : 0};
  if (!first)
    all.merge({state.best[row], power_of_two(state.excess[row]), indexed ? state.assignments[row] : 0});
  state.best[row] = all.best;
  state.excess[row] = std::log2(all.sum);
  if (indexed) state.assignments[row] = all.index;
}

}  // namespace mixtide::gpu::kernels
