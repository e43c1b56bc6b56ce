#include "cpu/posteriors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include <mixtide/algorithms/portable_math.hpp>

namespace mixtide::algorithms::cpu {
namespace {

template <class T>
constexpr T infinity = std::numeric_limits<T>::infinity();

/// A cache line more than a power of two, so that a tile's rows of scores fall into different cache sets.
template <class T>
std::size_t stride_for(std::size_t capacity) {
  return capacity + 64 / sizeof(T);
}

}  // namespace

double typical_peak(std::vector<double> peaks) {
  std::erase_if(peaks, [](double peak) { return !std::isfinite(peak); });
  if (peaks.empty()) return 0;
  const auto middle = peaks.begin() + static_cast<std::ptrdiff_t>(peaks.size() / 2);
  std::nth_element(peaks.begin(), middle, peaks.end());
  return *middle;
}

template <class T>
std::size_t Posteriors<T>::bytes(std::size_t components, std::size_t columns) {
  const std::size_t rows = chunk_rows(components, columns);
  return (components + 8) * (stride_for<T>(rows) * sizeof(T) + rows + 12);
}

template <class T>
Posteriors<T>::Posteriors(const Routines& routines, std::span<const std::uint32_t> components,
                          std::size_t columns)
    : table_(routines),
      routines_(mixture_routines<T>(routines)),
      capacity_(chunk_rows(components.size(), columns)),
      stride_(stride_for<T>(capacity_)),
      scores_((components.size() + dense_group) * stride_),
      best_(capacity_),
      thresholds_(capacity_),
      chosen_((is_sparse<T> ? components.size() : 1) * capacity_ + 8),
      starts_(components.size() + 1),
      components_(components),
      far_score_(sizeof(T) == 4 ? -static_cast<T>(2000 + 16 * columns) : T(-1e12)),
      totals_(capacity_),
      offsets_(capacity_),
      far_(capacity_) {}

template <class T>
void Posteriors<T>::begin(const engine::Block& rows, double offset) {
  rows_ = rows.rows;
  first_row_ = rows.first_row;
  weights_ = rows.weights;
  any_far_ = false;
  masks_ = nullptr;
  std::fill_n(best_.data(), capacity_, -infinity<T>);
  std::ranges::fill(offsets_, offset);
  std::ranges::fill(far_, 0);
}

template <class T>
void Posteriors<T>::set_thresholds(T below_best) {
  for (std::size_t row = 0; row < rows_; ++row) thresholds_[row] = best_[row] + below_best;
  std::fill(thresholds_.data() + rows_, thresholds_.data() + capacity_, infinity<T>);
}

template <class T>
void Posteriors<T>::set_far(std::size_t row, std::span<double> scores) {
  constexpr double lowest = -1e290;
  if (weights_ != nullptr && weights_[row] == 0) {
    for (double& score : scores) score = std::max(score, lowest);
  }
  const double best = std::ranges::max(scores);
  if (best < lowest) {
    throw Error(
        fmt::format("row {} of the data (counted from 0) is too far from every component to have a "
                    "likelihood. Leave it out, or train with a higher --variance-floor.",
                    first_row_ + row));
  }
  for (std::size_t slot = 0; slot < components_.size(); ++slot) {
    scores_[slot * stride_ + row] = static_cast<T>(std::max(scores[slot] - best, -1e30));
  }
  best_[row] = 0;
  offsets_[row] = best;
  far_[row] = 1;
  any_far_ = true;
  masks_ = nullptr;
}

template <class T>
void Posteriors<T>::assign(std::int32_t* assignments) {
  std::fill_n(assignments, rows_, std::numeric_limits<std::int32_t>::max());
  set_thresholds(0);
  for (std::size_t slot = 0; slot < components_.size(); ++slot) {
    const std::size_t count = routines_.select(&scores_[slot * stride_], thresholds_.data(),
                                               round_up(rows_, row_step), chosen_.data());
    for (const std::size_t row : std::span(chosen_).first(count)) {
      assignments[row] = std::min(assignments[row], static_cast<std::int32_t>(components_[slot]));
    }
  }
}

template <class T>
double Posteriors<T>::normalise(std::int32_t* assignments) {
  if (assignments != nullptr) assign(assignments);
  if constexpr (is_sparse<T>) {
    set_thresholds(cut_);
    table_.sparse.normalise({scores_.data(), stride_, components_.size(), round_up(rows_, row_step),
                             best_.data(), thresholds_.data(), starts_.data(), chosen_.data(), totals_.data(),
                             masks_});
  } else {
    table_.dense.normalise(scores_.data(), stride_, components_.size(), round_up(rows_, row_step),
                           best_.data(), cut_, totals_.data());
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
double Posteriors<T>::log_likelihood(std::size_t row) const {
  return offsets_[row] + best_[row] + portable_log(totals_[row]);
}

template class Posteriors<float>;
template class Posteriors<double>;

}  // namespace mixtide::algorithms::cpu
