#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cpu/packed_mixture.hpp"

namespace mixtide::algorithms::cpu {

/// Turns one chunk of rows at a time into posteriors: score(), then normalise().
template <class T>
class ChunkPosteriors {
 public:
  /// Rows in a chunk. Results depend on it, so it follows from the model's shape alone.
  static std::size_t capacity(std::size_t components, std::size_t columns);
  static std::size_t bytes(std::size_t components, std::size_t columns);

  ChunkPosteriors(const Routines& routines, const PackedMixture<T>& mixture);

  /// Scores every slot. Tight ones too far below the best keep an upper bound, unless `all_exact`.
  /// Throws Error for a row whose likelihood is beyond float64, unless its weight is 0.
  void score(const engine::Block& rows, std::span<const std::byte> upcoming, bool all_exact);
  /// Between score() and normalise(): a log-density less the row's best.
  T relative_score(std::size_t slot, std::size_t row) const {
    return scores_[slot * stride_ + row] - best_[row];
  }

  /// Puts posteriors in place of the scores. Returns the weighted sum of the rows' log-likelihoods.
  /// If `assignments` is not null, it gets each row's best component.
  double normalise(std::int32_t* assignments);

  /// The rest is valid after normalise().
  double log_likelihood(std::size_t row) const;
  double best_posterior(std::size_t row) const { return 1.0 / totals_[row]; }
  /// Calls visit(row, posterior) for the slot's posteriors that were not dropped. It may change them.
  template <class Visit>
  void for_each(std::size_t slot, const Visit& visit) {
    if constexpr (is_sparse<T>) {
      for (std::size_t i = starts_[slot]; i < starts_[slot + 1]; ++i) visit(chosen_[i], scores_[i]);
    } else {
      for (std::size_t row = 0; row < rows_; ++row) visit(row, scores_[slot * stride_ + row]);
    }
  }
  /// Adds the plain slots' moments in one slab to `sums`, which has room for whole dense groups.
  void accumulate(std::size_t slab, T* sums) const;
  /// A row is far if its best score is too low for T to resolve. It was scored in float64.
  bool is_far(std::size_t row) const { return far_[row] != 0; }
  bool any_far() const { return any_far_; }

 private:
  double exact_score(const engine::Block& row, std::size_t slot) const;
  void score_tight(const engine::Block& rows, bool all_exact);
  void score_far(const engine::Block& rows, std::size_t row);
  void set_thresholds(T below_best);
  void assign(std::int32_t* assignments);
  void keep_survivors();  ///< If sparse.

  const Routines& table_;
  const MixtureRoutines<T>& routines_;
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
  const double* weights_ = nullptr;
  bool any_far_ = false;
};

extern template class ChunkPosteriors<float>;
extern template class ChunkPosteriors<double>;

}  // namespace mixtide::algorithms::cpu
