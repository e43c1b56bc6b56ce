#include "src/online_lloyd.hpp"

#include <algorithm>
#include <limits>

#include <mixtide/engine/unit_rows.hpp>

#include "src/last_phase.hpp"
#include "src/lloyd.hpp"
#include "src/matrices.hpp"
#include "src/mixture_update.hpp"

namespace mixtide::algorithms {

void move_centres(Matrix& centres, Blend& blend, Metric metric) {
  const SumLayout& layout = blend.layout();
  std::vector<double> mean(layout.columns);
  for (std::size_t k = 0; k < layout.components; ++k) {
    const double count = blend.sums()[layout.count(k)];
    if (blend.waiting(k) || count < 1e-100) continue;  // Its moments may have underflowed.
    double* first = &blend.sums()[layout.first(k, 0)];
    for (std::size_t d = 0; d < mean.size(); ++d) mean[d] = centres(k, d) + first[d] / count;
    if (metric == Metric::cosine && rows_cancel(mean)) continue;
    if (metric == Metric::cosine) engine::scale_to_unit_length(mean);
    for (std::size_t d = 0; d < mean.size(); ++d) first[d] -= count * (mean[d] - centres(k, d));
    set_row(centres, k, mean);
  }
}

void OnlineLloyd::begin(Model start) {
  centres_ = std::get<KMeansModel>(std::move(start)).centroids;
  const SumLayout layout{centres_.rows, centres_.columns, Moments::first};
  blend_ = Blend(layout, layout.size(), batches_.least_rows());
}

std::vector<double> OnlineLloyd::learn(const Workspace& work, const Batch& batch) {
  const SumLayout& layout = blend_.layout();
  const engine::ExactSums sums = sum_batch(work, batch, *work.kernels.cluster_sums(centres_, layout.moments));
  const double unit = count_unit(work.data);
  std::vector<double> totals(layout.size());
  totals[SumLayout::score] = sums[SumLayout::score] / unit;
  for (std::size_t k = 0; k < layout.components; ++k) {
    if (sums[layout.count(k)] == 0) continue;
    for (std::size_t i = layout.count(k); i < layout.count(k + 1); ++i) totals[i] = sums[i] / unit;
  }
  blend_.add(totals, batch.step);
  if (batch.ends_pass) blend_.end_waiting();
  move_centres(centres_, blend_, options_.metric);
  return totals;
}

OnlineMethod::Verdict OnlineLloyd::end_pass(const Workspace& work, double score_sum,
                                            std::span<const double> counts, engine::Random random) {
  const double inertia = without_rounding(work.data, score_sum * count_unit(work.data));
  std::vector<std::size_t> empty;
  for (std::size_t k = 0; k < counts.size(); ++k) {
    if (counts[k] == 0) empty.push_back(k);
  }
  std::size_t moved = 0;
  if (!empty.empty() && inertia > 0 && options_.starved == Starved::reseed) {
    batches_.on_sample(
        work, [&](const Workspace& sample) { moved = reseed_empty(sample, centres_, empty, random); });
    for (std::size_t i = 0; i < moved; ++i) blend_.forget(empty[i]);
  }
  const std::vector<double>& history = course().history;
  // The least positive number lets an inertia of 0 converge.
  const double scale = std::max(history.empty() ? 0 : history.back(), std::numeric_limits<double>::min());
  return {"inertia", inertia, options_.tolerance * scale, !history.empty() && inertia > history.back(),
          moved};
}

double OnlineLloyd::score_holdout(const Workspace& work) const {
  return sum_holdout(work, [&] { return work.kernels.cluster_sums(centres_, Moments::none); });
}

Fit OnlineLloyd::finish(const Workspace& work) {
  Lloyd lloyd({}, engine::Random(0));
  lloyd.begin(std::move(centres_));
  const engine::ExactSums sums = lloyd.measure(work, Moments::count);
  warn_of_reseeded_clusters(work.context, course().reseeded);
  KMeansModel model{
      .centroids = lloyd.take_centres(), .history = course().history, .metric = options_.metric};
  for (std::size_t index = 1; index < sums.size(); ++index) model.counts.push_back(sums[index]);
  return fit_of(std::move(model), sums[SumLayout::score]);
}

void OnlineLloyd::transfer(engine::Archive& archive) {
  transfer_passes(archive);
  transfer_matrix(archive, centres_);
}

}  // namespace mixtide::algorithms
