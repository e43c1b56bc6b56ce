#include "cpu/chunk_posteriors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include <mixtide/algorithms/portable_math.hpp>

namespace mixtide::algorithms::cpu {
namespace {

template <class T>
constexpr T infinity = std::numeric_limits<T>::infinity();

/// Posteriors below exp(cut) of the best are dropped: 1e-7, which float32 sums would lose anyway, or else
/// those about to underflow.
template <class T>
constexpr T cut = sizeof(T) == 4 ? -16.118 : -600;

/// Below this a score's rounding in T would show in the posteriors, or the row may have been cut off at
/// largest_framed.
template <class T>
T far_score(std::size_t columns) {
  return sizeof(T) == 4 ? -static_cast<T>(2000 + 16 * columns) : T(-1e12);
}

/// A cache line more than a power of two, so that a tile's rows of scores fall into different cache sets.
template <class T>
std::size_t stride_for(std::size_t capacity) {
  return capacity + 64 / sizeof(T);
}

}  // namespace

template <class T>
std::size_t ChunkPosteriors<T>::capacity(std::size_t components, std::size_t columns) {
  return components + 2 * columns > 8192 ? row_step : 128;
}

template <class T>
std::size_t ChunkPosteriors<T>::bytes(std::size_t components, std::size_t columns) {
  const std::size_t rows = capacity(components, columns);
  return Chunk<T>::bytes(rows, columns) + (components + 8) * (stride_for<T>(rows) * sizeof(T) + rows + 12);
}

template <class T>
ChunkPosteriors<T>::ChunkPosteriors(const Routines& routines, const PackedMixture<T>& mixture)
    : table_(routines),
      routines_(mixture_routines<T>(routines)),
      mixture_(mixture),
      capacity_(capacity(mixture.slots(), mixture.model.means.columns)),
      stride_(stride_for<T>(capacity_)),
      chunk_(capacity_, mixture.model.means.columns),
      scores_((mixture.slots() + dense_group) * stride_),
      best_(capacity_),
      thresholds_(capacity_),
      totals_(capacity_),
      offsets_(capacity_),
      far_(capacity_),
      chosen_((is_sparse<T> ? mixture.slots() : 1) * capacity_ + 8),
      starts_(mixture.slots() + 1) {}

template <class T>
void ChunkPosteriors<T>::score(const engine::Block& rows, std::span<const std::byte> upcoming,
                               bool all_exact) {
  rows_ = rows.rows;
  weights_ = rows.weights;
  const ChunkView<T> view = chunk_.view(rows_, upcoming);
  routines_.load(rows, mixture_.frame, view);
  std::fill_n(best_.data(), capacity_, -infinity<T>);
  routines_.score(view, mixture_.group_weights(0), mixture_.plain_groups(), scores_.data(), stride_,
                  best_.data());
  if (mixture_.tight_groups() > 0) score_tight(rows, all_exact);

  any_far_ = false;
  const T far = far_score<T>(rows.columns);
  for (std::size_t row = 0; row < rows_; ++row) {
    offsets_[row] = mixture_.offset;
    far_[row] = best_[row] < far ? 1 : 0;
    if (is_far(row)) score_far(rows, row);
  }
}

template <class T>
double ChunkPosteriors<T>::exact_score(const engine::Block& row, std::size_t slot) const {
  const std::size_t k = mixture_.component[slot];
  const GmmModel& model = mixture_.model;
  return mixture_.peaks[k] -
         0.5 * table_.exact.mahalanobis(row, model.means.row(k).data(), model.covariances.row(k).data());
}

template <class T>
void ChunkPosteriors<T>::set_thresholds(T below_best) {
  for (std::size_t row = 0; row < rows_; ++row) thresholds_[row] = best_[row] + below_best;
  std::fill(thresholds_.data() + rows_, thresholds_.data() + capacity_, infinity<T>);
}

template <class T>
void ChunkPosteriors<T>::score_tight(const engine::Block& rows, bool all_exact) {
  const ChunkView<T> view = chunk_.view(rows_);
  const auto rescore = [&](bool keep) {
    for (std::size_t slot = mixture_.plain_slots; slot < mixture_.slots(); ++slot) {
      T* scores = &scores_[slot * stride_];
      const std::size_t count = routines_.select(scores, thresholds_.data(), view.rows, chosen_.data());
      for (const std::size_t row : std::span(chosen_).first(count)) {
        if (row >= rows_) break;
        const double exact = exact_score(rows_of(rows, row), slot) - mixture_.offset;
        const auto value = static_cast<T>(std::max<double>(exact, std::numeric_limits<T>::lowest()));
        best_[row] = std::max(best_[row], value);
        if (keep) scores[row] = value;
      }
    }
  };
  // First only each row's highest bound, if it can win. That is nearly always its best component, and then
  // few other bounds come near.
  std::copy_n(best_.data(), capacity_, thresholds_.data());
  routines_.score(view, mixture_.group_weights(mixture_.plain_groups()), mixture_.tight_groups(),
                  &scores_[mixture_.plain_slots * stride_], stride_, thresholds_.data());
  rescore(false);
  set_thresholds(all_exact ? -infinity<T> : cut<T> - 1);  // The 1 is for the bounds' own rounding.
  rescore(true);
}

template <class T>
void ChunkPosteriors<T>::score_far(const engine::Block& rows, std::size_t row) {
  const engine::Block stored = rows_of(rows, row);
  far_scores_.resize(mixture_.slots());
  for (std::size_t slot = 0; slot < mixture_.slots(); ++slot) far_scores_[slot] = exact_score(stored, slot);
  constexpr double lowest = -1e290;
  if (weights_ != nullptr && weights_[row] == 0) {
    for (double& score : far_scores_) score = std::max(score, lowest);
  }
  const double best = std::ranges::max(far_scores_);
  if (best < lowest) {
    throw Error(
        fmt::format("row {} of the data (counted from 0) is too far from every component to have a "
                    "likelihood. Leave it out, or train with a higher --variance-floor.",
                    stored.first_row));
  }
  for (std::size_t slot = 0; slot < mixture_.slots(); ++slot) {
    scores_[slot * stride_ + row] = static_cast<T>(std::max(far_scores_[slot] - best, -1e30));
  }
  best_[row] = 0;
  offsets_[row] = best;
  any_far_ = true;
}

template <class T>
void ChunkPosteriors<T>::assign(std::int32_t* assignments) {
  std::fill_n(assignments, rows_, std::numeric_limits<std::int32_t>::max());
  set_thresholds(0);
  for (std::size_t slot = 0; slot < mixture_.slots(); ++slot) {
    const std::size_t count = routines_.select(&scores_[slot * stride_], thresholds_.data(),
                                               round_up(rows_, row_step), chosen_.data());
    for (const std::size_t row : std::span(chosen_).first(count)) {
      assignments[row] = std::min(assignments[row], static_cast<std::int32_t>(mixture_.component[slot]));
    }
  }
}

template <class T>
void ChunkPosteriors<T>::keep_survivors() {
  const std::size_t padded_rows = round_up(rows_, row_step);
  const std::size_t slots = mixture_.slots();
  const T* best = best_.data();
  T* values = scores_.data();
  T* totals = totals_.data();
  std::uint8_t* chosen = chosen_.data();

  // Survivors move to the front of the scores; none overtakes a score that is still to be read.
  set_thresholds(cut<T>);
  std::size_t count = 0;
  for (std::size_t slot = 0; slot < slots; ++slot) {
    const T* scores = values + slot * stride_;
    const std::size_t end = count + routines_.select(scores, thresholds_.data(), padded_rows, chosen + count);
    for (; count < end; ++count) values[count] = scores[chosen[count]] - best[chosen[count]];
    starts_[slot + 1] = static_cast<std::uint32_t>(end);
  }

  std::fill(values + count, values + round_up(count, 16), T(0));
  if constexpr (is_sparse<T>) table_.sparse.exponentiate(values, round_up(count, 16));
  std::fill_n(totals, rows_, T(0));
  for (std::size_t i = 0; i < count; ++i) totals[chosen[i]] += values[i];
  T inverses[max_chunk_rows];
  for (std::size_t row = 0; row < rows_; ++row) inverses[row] = 1 / totals[row];
  for (std::size_t i = 0; i < count; ++i) values[i] *= inverses[chosen[i]];
}

template <class T>
double ChunkPosteriors<T>::normalise(std::int32_t* assignments) {
  if (assignments != nullptr) assign(assignments);
  if constexpr (is_sparse<T>) {
    keep_survivors();
  } else {
    table_.dense.normalise(scores_.data(), stride_, mixture_.slots(), round_up(rows_, row_step), best_.data(),
                           cut<T>, totals_.data());
  }

  // One logarithm serves many rows: totals lie between 1 and 2^16, so a product of 32 stays finite.
  double sum = 0;
  for (std::size_t first = 0; first < rows_; first += 32) {
    const std::size_t end = std::min(first + 32, rows_);
    const double weight = weights_ != nullptr ? weights_[first] : 1;
    if (weights_ != nullptr &&
        std::any_of(weights_ + first, weights_ + end, [&](double other) { return other != weight; })) {
      for (std::size_t row = first; row < end; ++row) sum += weights_[row] * log_likelihood(row);
      continue;
    }
    double product = 1;
    for (std::size_t row = first; row < end; ++row) {
      sum += weight * (offsets_[row] + best_[row]);
      product *= totals_[row];
    }
    sum += weight * portable_log(product);
  }
  return sum;
}

template <class T>
double ChunkPosteriors<T>::log_likelihood(std::size_t row) const {
  return offsets_[row] + best_[row] + portable_log(totals_[row]);
}

template <class T>
void ChunkPosteriors<T>::accumulate(std::size_t slab, T* sums) const {
  constexpr std::size_t width = slab_columns<T>;
  if constexpr (is_sparse<T>) {
    table_.sparse.accumulate(chunk_.slab(slab), {starts_.data(), chosen_.data(), scores_.data()},
                             mixture_.plain_slots, &mixture_.means[slab * mixture_.slots() * width], sums);
  } else {
    const std::size_t columns = std::min(width, mixture_.model.means.columns + 1 - slab * width);
    table_.dense.accumulate(chunk_.slab(slab), rows_, columns, scores_.data(), stride_, mixture_.plain_slots,
                            sums);
  }
}

template class ChunkPosteriors<float>;
template class ChunkPosteriors<double>;

}  // namespace mixtide::algorithms::cpu
