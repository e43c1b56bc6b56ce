#include "cpu/chunk_posteriors.hpp"

#include <algorithm>
#include <limits>

namespace mixtide::algorithms::cpu {

template <class T>
std::size_t ChunkPosteriors<T>::bytes(std::size_t components, std::size_t columns) {
  return Chunk<T>::bytes(chunk_rows(components, columns), columns) +
         Posteriors<T>::bytes(components, columns) +
         (is_sparse<T> ? MixtureScreen::bytes(components, chunk_rows(components, columns), columns) : 0);
}

template <class T>
ChunkPosteriors<T>::ChunkPosteriors(const Routines& routines, const Packed& mixture)
    : Posteriors<T>(routines, mixture.component, mixture.model.means.columns),
      mixture_(mixture),
      chunk_(capacity_, mixture.model.means.columns) {
  if (mixture.screen)
    screen_.emplace(*mixture.screen, mixture.slots(), capacity_, mixture.model.means.columns);
}

template <class T>
void ChunkPosteriors<T>::score(const engine::Block& rows, std::span<const std::byte> upcoming,
                               bool all_exact) {
  this->begin(rows, mixture_.offset);
  const ChunkView<T> view = chunk_.view(rows_, upcoming);
  routines_.load(rows, mixture_.frame, view);
  if constexpr (is_sparse<T>) {
    if (screen_ && !all_exact) masks_ = screen_->score(view, {scores_.data(), stride_, best_.data(), cut_});
  }
  if (masks_ == nullptr) {
    routines_.score(view, mixture_.group_weights(0), mixture_.plain_groups(), scores_.data(), stride_,
                    best_.data());
  }
  if (mixture_.tight_groups() > 0) score_tight(rows, all_exact);

  for (std::size_t row = 0; row < rows_; ++row) {
    if (!this->seems_far(row)) continue;
    far_scores_.resize(mixture_.slots());
    for (std::size_t slot = 0; slot < mixture_.slots(); ++slot)
      far_scores_[slot] = exact_score(rows_of(rows, row), slot);
    this->set_far(row, far_scores_);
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
  // The 1 is for the bounds' own rounding.
  this->set_thresholds(all_exact ? -std::numeric_limits<T>::infinity() : cut_ - 1);
  rescore(true);
}

template <class T>
void ChunkPosteriors<T>::accumulate(T* sums, std::size_t slab_stride) const {
  constexpr std::size_t width = slab_columns<T>;
  const std::size_t columns = mixture_.model.means.columns + 1;
  if constexpr (is_sparse<T>) {
    table_.sparse.accumulate({mixture_.plain_slots, columns, chunk_.slab(0), capacity_ * width,
                              mixture_.means.data(), mixture_.slots() * width, sums, slab_stride},
                             {starts_.data(), chosen_.data(), scores_.data()});
  } else {
    for (std::size_t slab = 0; slab * width < columns; ++slab) {
      table_.dense.accumulate(chunk_.slab(slab), rows_, std::min(width, columns - slab * width),
                              scores_.data(), stride_, mixture_.plain_slots, sums + slab * slab_stride);
    }
  }
}

template class ChunkPosteriors<float>;
template class ChunkPosteriors<double>;

}  // namespace mixtide::algorithms::cpu
