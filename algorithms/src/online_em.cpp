#include "src/online_em.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "src/em.hpp"
#include "src/last_phase.hpp"
#include "src/matrices.hpp"
#include "src/passes.hpp"

namespace mixtide::algorithms {
namespace {

std::vector<std::uint32_t> waiting_components(const Blend& blend) {
  std::vector<std::uint32_t> waiting;
  for (std::uint32_t k = 0; k < blend.layout().components; ++k) {
    if (blend.waiting(k)) waiting.push_back(k);
  }
  return waiting;
}

}  // namespace

std::size_t least_rows_of_component(Covariance form, std::size_t columns) {
  constexpr std::size_t for_variances = 64;
  return form == Covariance::full ? std::max(for_variances, 4 * columns) : for_variances;
}

GmmModel maximise_blend(const GmmModel& model, const Blend& blend, const Update& update,
                        const VarianceRule& rule, std::size_t* floored) {
  const std::vector<std::uint32_t> waiting = waiting_components(blend);
  if (waiting.empty()) return maximise(model, blend.sums(), update, rule, floored);

  const MixtureLayout layout(model);
  double weight = 0;
  double count = 0;
  for (std::size_t k = 0; k < layout.components; ++k) {
    weight += blend.waiting(k) ? 0 : model.weights[k];
    count += blend.waiting(k) ? 0 : blend.sums()[layout.count(k)];
  }
  if (count == 0) return model;

  Totals totals = blend.sums();
  for (const std::size_t k : waiting) {
    std::fill_n(&totals[layout.first(k, 0)], layout.stride() - 1, 0.0);
    if (!layout.pools) totals[layout.count(k)] = 0;  // Its rows are in the pooled sums either way.
  }
  GmmModel next = maximise(model, totals, update, rule, floored);
  for (std::size_t k = 0; update.weights && k < layout.components; ++k)
    next.weights[k] = blend.waiting(k) ? model.weights[k] : weight * (totals[layout.count(k)] / count);
  return next;
}

void OnlineEm::begin(Model start) {
  model_ = std::get<GmmModel>(std::move(start));
  const MixtureLayout layout(model_);
  blend_ = Blend(layout, layout.size(), batches_.least_rows());
}

std::vector<double> OnlineEm::learn(const Workspace& work, const Batch& batch) {
  Totals totals;
  Blend blend;
  GmmModel next;
  std::size_t floored = 0;
  const auto attempt = [&](std::span<const std::uint32_t> careful) {
    next = GmmModel();  // Two would not fit the plan.
    totals = Totals();
    const engine::ExactSums sums =
        sum_batch(work, batch, *work.kernels.mixture_sums(model_, blend_.layout().moments, careful));
    totals = totals_of(model_, sums, count_unit(work.data));
    blend = blend_;
    blend.add(totals, batch.step);
    if (batch.ends_pass) blend.end_waiting();
    next = maximise_blend(model_, blend, options_.update, rule_, &floored);
  };
  // How far a waiting component will move shows only when its batches can no longer be repeated.
  std::vector<std::uint32_t> careful = waiting_components(blend_);
  attempt(careful);
  const std::size_t known = careful.size();
  for (const std::uint32_t k : unresolved_components(model_, next, blend.sums(), options_.precision)) {
    if (!blend_.waiting(k)) careful.push_back(k);
  }
  if (careful.size() > known) {
    std::ranges::sort(careful);
    attempt(careful);
  }

  recentre(blend.sums(), model_, next.means);
  blend_ = std::move(blend);
  model_ = std::move(next);
  if (batch.ends_pass) floored_ += floored;
  return totals;
}

OnlineMethod::Verdict OnlineEm::end_pass(const Workspace& work, double score_sum,
                                         std::span<const double> counts, engine::Random random) {
  starved_ =
      static_cast<std::size_t>(std::ranges::count_if(counts, [](double n) { return n < starved_count; }));
  const std::size_t moved = starved_ > 0 && options_.starved == Starved::reseed ? reseed(counts, random) : 0;
  starved_ -= moved;
  const double score = score_sum / (work.data.weight() / count_unit(work.data));
  const bool worse = !course().history.empty() && score < course().history.back();
  return {"log-likelihood", score, options_.tolerance, worse, moved};
}

std::size_t OnlineEm::reseed(std::span<const double> counts, engine::Random random) {
  const MixtureLayout layout(model_);
  Totals totals(layout.size());
  for (std::size_t k = 0; k < counts.size(); ++k) totals[layout.count(k)] = counts[k];
  const Matrix before = model_.means;
  const std::size_t moved = reseed_starved(model_, totals, options_.update, rule_, random);
  for (std::size_t k = 0; k < counts.size(); ++k) {
    if (!std::ranges::equal(before.row(k), model_.means.row(k))) blend_.forget(k);
  }
  return moved;
}

double OnlineEm::score_holdout(const Workspace& work) const {
  return sum_holdout(work, [&] { return work.kernels.mixture_sums(model_, Moments::none, {}); }) /
         work.holdout->data.weight();
}

Fit OnlineEm::finish(const Workspace& work) {
  const double score = measure_mixture(work, model_, rule_, {course().reseeded, starved_, floored_});
  model_.history = course().history;
  return fit_of(std::move(model_), score);
}

void OnlineEm::transfer(engine::Archive& archive) {
  transfer_passes(archive);
  transfer_mixture(archive, model_);
  archive(starved_, floored_);
}

}  // namespace mixtide::algorithms
