#include "src/em.hpp"

#include <fmt/format.h>

#include <mixtide/algorithms/covariance.hpp>

#include "src/last_phase.hpp"
#include "src/matrices.hpp"
#include "src/passes.hpp"

namespace mixtide::algorithms {

engine::Need em_need(Covariance form, std::size_t components, std::size_t columns) {
  const std::size_t model = components * (columns + 16) + covariance_values(form, components, columns);
  const std::size_t totals = MixtureLayout(form, components, columns, moments_for(form)).size();
  const std::size_t factors = has_matrices(form) ? 6 * columns * columns : 0;
  // The start, this model and the next, and the totals between them.
  return {"model", (3 * model + totals + factors) * sizeof(double)};
}

void warn_of_floor(engine::Context& context, std::size_t floored) {
  if (floored == 0) return;
  context.warn(
      fmt::format("EM raised a singular or nearly singular covariance to the variance floor {} time(s). Some "
                  "columns are constant or depend on others, or a component has too few rows.",
                  floored));
}

EmStep em_step(const Workspace& work, const engine::Pass& pass, const GmmModel& model,
               const GmmOptions& options, const VarianceRule& rule) {
  const double unit = count_unit(work.data);
  EmStep step;
  const auto take = [&](std::span<const std::uint32_t> careful) {
    step = EmStep();  // Two would not fit the plan.
    const auto kernel = [&] {
      return work.kernels.mixture_sums(model, moments_for(model.covariance), careful);
    };
    step.totals = totals_of(model, sum_pass(work, pass, kernel), unit);
    step.next = maximise(model, step.totals, options.update, rule, &step.floored);
    step.score = step.totals[SumLayout::score] / (work.data.weight() / unit);
  };
  take({});
  const auto unresolved = unresolved_components(model, step.next, step.totals, options.precision);
  if (!unresolved.empty()) {
    work.context.detail(
        fmt::format("{}: again, with exact moments for {} component(s)", pass.label, unresolved.size()));
    take(unresolved);
  }
  return step;
}

void Em::begin(GmmModel start) {
  const Covariance form = options_.covariance.value_or(start.covariance);
  start.history.clear();
  start.provenance.clear();
  model_ = with_covariance(std::move(start), form);
  floored_ += floor_singular(model_, rule_);
}

void Em::iterate(const Workspace& work, std::optional<double> holdout) {
  const engine::Stopwatch clock;
  const std::size_t number = course_.history.size() + 1;
  const engine::Pass pass{fmt::format("EM {}/{}", number, options_.iterations),
                          options_.iterations - number + 1};
  auto [next, totals, score, floored] = em_step(work, pass, model_, options_, rule_);
  model_ = std::move(next);
  floored_ += floored;
  const bool reseeds = options_.starved == Starved::reseed;
  const std::size_t moved =
      reseeds ? reseed_starved(model_, totals, options_.update, rule_, random_.stream(number)) : 0;

  const MixtureLayout layout(model_);
  starved_ = 0;
  for (std::size_t k = 0; k < layout.components; ++k)
    starved_ += totals[layout.count(k)] < starved_count ? 1 : 0;
  starved_ -= moved;
  course_.record(score, options_.tolerance, moved, clock.seconds());
  work.context.note(fmt::format("{}: log-likelihood {:.10g}{}{}", pass.label, score,
                                holdout ? fmt::format(", hold-out {:.10g}", *holdout) : "",
                                moved > 0 ? fmt::format(", starved components re-seeded: {}", moved) : ""));
}

double Em::score_holdout(const Workspace& work) const {
  return sum_holdout(work, [&] { return work.kernels.mixture_sums(model_, Moments::none, {}); }) /
         work.holdout->data.weight();
}

double Em::measure(const Workspace& work) const {
  const engine::ExactSums sums = sum_pass(
      work, {"EM, final pass"}, [&] { return work.kernels.mixture_sums(model_, Moments::none, {}); });
  if (course_.reseeded > 0) {
    work.context.warn(fmt::format("EM re-seeded a starved component {} time(s)", course_.reseeded));
  }
  if (starved_ > 0) {
    work.context.warn(fmt::format("{} of the {} components are starved: they have almost no rows", starved_,
                                  model_.means.rows));
  }
  warn_of_floor(work.context, floored_);
  return sums[SumLayout::score] / work.data.weight();
}

void Em::transfer(engine::Archive& archive) {
  transfer_mixture(archive, model_);
  archive(course_, starved_, floored_);
}

}  // namespace mixtide::algorithms
