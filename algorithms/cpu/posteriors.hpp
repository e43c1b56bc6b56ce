#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cpu/buffers.hpp"

namespace mixtide::algorithms::cpu {

/// Whether a kernel in T uses the SparseRoutines, or else the DenseRoutines.
template <class T>
inline constexpr bool is_sparse = sizeof(T) == 4;

/// Posteriors below exp(cut) of the best are dropped: 1e-7, which float32 sums would lose anyway, or else
/// those about to underflow.
template <class T>
inline constexpr T posterior_cut = sizeof(T) == 4 ? -16.118 : -600;

/// Rows in a chunk. Results depend on it, so it follows from the model's shape alone.
constexpr std::size_t chunk_rows(std::size_t components, std::size_t columns) {
  return components + 2 * columns > 8192 ? row_step : 128;
}

/// The median of those that are finite.
double typical_peak(std::vector<double> peaks);

/// Turns one chunk's scores into posteriors. A derived class has a score() that fills them in; then comes
/// normalise().
template <class T>
class Posteriors {
 public:
  using Value = T;
  static std::size_t bytes(std::size_t components, std::size_t columns);

  /// In place of posterior_cut.
  void set_cut(T cut) { cut_ = cut; }

  /// By slot.
  std::span<const std::uint32_t> components() const { return components_; }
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
  /// A row is far if its best score is too low for T to resolve. It was scored in float64.
  bool is_far(std::size_t row) const { return far_[row] != 0; }
  bool any_far() const { return any_far_; }

 protected:
  Posteriors(const Routines& routines, std::span<const std::uint32_t> components, std::size_t columns);

  /// Begins a chunk, whose scores will be relative to `offset`.
  void begin(const engine::Block& rows, double offset);
  T* scores_of(std::size_t slot) const { return &scores_[slot * stride_]; }
  /// Once all slots are scored: whether the row needs set_far().
  bool seems_far(std::size_t row) const { return best_[row] < far_score_; }
  /// Takes a row's float64 scores, by slot. Throws Error if its likelihood is beyond float64, unless its
  /// weight is 0.
  void set_far(std::size_t row, std::span<double> scores);
  void set_thresholds(T below_best);

  const Routines& table_;
  const MixtureRoutines<T>& routines_;
  std::size_t capacity_;
  std::size_t stride_;
  Aligned<T> scores_;  ///< [slot][row].
  Aligned<T> best_;
  Aligned<T> thresholds_;
  std::vector<std::uint8_t> chosen_;
  std::vector<std::uint32_t> starts_;
  T cut_ = posterior_cut<T>;
  std::size_t rows_ = 0;
  const StripMask* masks_ = nullptr;  ///< See SparseScores. begin() and set_far() forget them.

 private:
  void assign(std::int32_t* assignments);

  std::span<const std::uint32_t> components_;
  /// Below this a score's rounding in T would show in the posteriors, or the row may have been cut off at
  /// largest_framed.
  T far_score_;
  Aligned<T> totals_;            ///< Of exp(score - best).
  std::vector<double> offsets_;  ///< What each row's scores are relative to.
  std::vector<std::uint8_t> far_;
  std::uint64_t first_row_ = 0;
  const double* weights_ = nullptr;
  bool any_far_ = false;
};

extern template class Posteriors<float>;
extern template class Posteriors<double>;

}  // namespace mixtide::algorithms::cpu
