#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "cpu/packed_mixture.hpp"

namespace mixtide::algorithms::cpu {

/// Turns one chunk of rows at a time into sparse posteriors: score(), then normalise().
template <class T>
class ChunkPosteriors {
 public:
  /// Rows in a chunk. Results depend on it, so it follows from the model's shape alone.
  static std::size_t capacity(std::size_t components, std::size_t columns);
  static std::size_t bytes(std::size_t components, std::size_t columns);

  ChunkPosteriors(const Routines& routines, const PackedMixture<T>& mixture);

  /// Scores every slot. Tight ones too far below the best keep an upper bound, unless `all_exact`.
  /// Throws Error for a row whose likelihood is beyond float64.
  void score(const engine::Block& rows, bool all_exact);
  /// Between score() and normalise(): a log-density less the row's best.
  T relative_score(std::size_t slot, std::size_t row) const {
    return scores_[slot * stride_ + row] - best_[row];
  }

  /// Keeps the posteriors that matter, in place of the scores. Returns the sum of the rows' log-likelihoods.
  /// If `assignments` is not null, it gets each row's best component.
  double normalise(std::int32_t* assignments);

  /// The rest is valid after normalise().
  double log_likelihood(std::size_t row) const;
  double best_posterior(std::size_t row) const { return 1.0 / totals_[row]; }
  /// Slot k has survivors starts()[k] to starts()[k + 1].
  Survivors<T> survivors() const { return {chosen_.data(), scores_.data(), starts_.back()}; }
  std::span<const std::uint32_t> starts() const { return starts_; }
  /// Hands one survivor's posterior to the caller, and leaves 0 in its place.
  T take(std::size_t survivor) { return std::exchange(scores_[survivor], 0); }
  /// A row is far if its best score is too low for T to resolve. It was scored in float64.
  bool is_far(std::size_t row) const { return far_[row] != 0; }
  bool any_far() const { return any_far_; }
  const Chunk<T>& chunk() const { return chunk_; }

 private:
  double exact_score(const engine::Block& row, std::size_t slot) const;
  void score_tight(const engine::Block& rows, bool all_exact);
  void score_far(const engine::Block& rows, std::size_t row);
  void set_thresholds(T below_best);

  const MixtureRoutines<T>& routines_;
  const ExactRoutines& exact_;
  const PackedMixture<T>& mixture_;
  std::size_t capacity_;
  std::size_t stride_;
  Chunk<T> chunk_;
  Aligned<T> scores_;  ///< [slot][row].
  Aligned<T> best_;
  Aligned<T> thresholds_;
  Aligned<T> totals_;            ///< Of exp(score - best).
  std::vector<double> offsets_;  ///< What each row's scores are relative to.
  std::vector<std::uint8_t> far_;
  std::vector<std::uint8_t> chosen_;
  std::vector<std::uint32_t> starts_;
  std::vector<double> far_scores_;
  std::size_t rows_ = 0;
  bool any_far_ = false;
};

extern template class ChunkPosteriors<float>;
extern template class ChunkPosteriors<double>;

}  // namespace mixtide::algorithms::cpu
