#include "src/blend.hpp"

#include <algorithm>

#include <mixtide/algorithms/portable_math.hpp>

namespace mixtide::algorithms {
namespace {

/// The share of `rows` that makes up for those `missing`, within the step's bounds.
double share_to_keep(const BlendStep& step, double missing, double rows) {
  if (missing <= step.keep * rows) return step.keep;
  return missing >= step.most_keep * rows ? step.most_keep : missing / rows;
}

}  // namespace

BlendStep BlendStep::of(std::uint64_t number, double batches) {
  // Steps shrink, so that noise dies down, but never below a batch's share of a pass: a longer memory would
  // hold no new rows, only older posteriors.
  constexpr double decay = 0.6;
  const double step = portable_exp(-decay * portable_log(static_cast<double>(number) + 2));
  const double most_keep = 1 - 1 / batches;
  return {std::min(1 - step, most_keep), most_keep};
}

Blend::Blend(const SumLayout& layout, std::size_t size, std::size_t least_rows)
    : layout_(layout),
      least_rows_(static_cast<double>(least_rows)),
      sums_(size),
      batches_(layout.components),
      rows_(layout.components),
      waiting_(layout.components, 1) {}

void Blend::add(std::span<const double> batch, const BlendStep& step) {
  const auto new_rows = [&](std::size_t k) { return batch[layout_.count(k)] / step.row; };
  double all_missing = 0;
  double all_rows = 0;
  for (std::size_t k = 0; k < layout_.components; ++k) {
    all_missing += least_rows_ - new_rows(k);
    all_rows += rows_[k];
  }
  for (std::size_t k = 0; k < layout_.components; ++k) {
    const double keep = shares_sums() ? share_to_keep(step, all_missing, all_rows)
                                      : share_to_keep(step, least_rows_ - new_rows(k), rows_[k]);
    rows_[k] = keep * rows_[k] + new_rows(k);
    batches_[k] = keep * batches_[k] + 1;
    // All forget alike if they share sums, so a light one would never have enough.
    if (rows_[k] >= (shares_sums() ? least_rows_ / 8 : least_rows_)) waiting_[k] = 0;
    mix(batch, {layout_.count(k), layout_.count(k + 1)}, step.scale, batches_[k]);
  }
  mix(batch, {layout_.size(), sums_.size()}, step.scale, batches_[0]);
}

void Blend::mix(std::span<const double> batch, engine::Range places, double scale, double batches) {
  const double past = 1 - 1 / batches;
  const double present = scale / batches;
  for (std::size_t i = places.first; i < places.end; ++i) sums_[i] = past * sums_[i] + present * batch[i];
}

void Blend::forget(std::size_t k) {
  if (shares_sums()) {
    *this = Blend(layout_, sums_.size(), static_cast<std::size_t>(least_rows_));
    return;
  }
  std::fill_n(&sums_[layout_.count(k)], layout_.stride(), 0.0);
  batches_[k] = rows_[k] = 0;
  waiting_[k] = 1;
}

void Blend::end_waiting() { std::ranges::fill(waiting_, 0); }

void Blend::transfer(engine::Archive& archive) {
  archive(layout_.components, layout_.columns, layout_.moments, least_rows_, sums_, batches_, rows_,
          waiting_);
}

}  // namespace mixtide::algorithms
