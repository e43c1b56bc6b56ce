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

double measure_mixture(const Workspace& work, const GmmModel& model, const VarianceRule& rule,
                       const Troubles& troubles) {
  const engine::ExactSums sums =
      sum_pass(work, {"EM, final pass"}, [&] { return work.kernels.mixture_sums(model, Moments::none, {}); });
  const engine::Context& context = work.context;
  if (troubles.reseeded > 0)
    context.warn(fmt::format("EM re-seeded a starved component {} time(s)", troubles.reseeded));
  if (troubles.starved > 0) {
    context.warn(fmt::format("{} of the {} components are starved: they have almost no rows",
                             troubles.starved, model.means.rows));
  }
  if (troubles.floored > 0) {
    context.warn(fmt::format(
        "EM raised a singular or nearly singular covariance to the variance floor {} time(s). Some columns "
        "are constant or depend on others, a component has too few rows, or --variance-floor is too high.",
        troubles.floored));
  }
  if (const std::optional<std::size_t> column = rule.column_held_by_default_floor(model)) {
    context.warn(fmt::format(
        "in column {} (counted from 0), most rows belong to components at the variance floor, a millionth of "
        "the data's variance. If outliers or distant clusters raise that, give a lower --variance-floor.",
        *column));
  }
  return sums[SumLayout::score] / work.data.weight();
}

EmStep em_step(const Workspace& work, const engine::Pass& pass, const GmmModel& model,
               const GmmOptions& options, const VarianceRule& rule, Shortlists* lists) {
  const double unit = count_unit(work.data);
  EmStep step;
  const auto take = [&](std::span<const std::uint32_t> careful) {
    step = EmStep();  // Two would not fit the plan.
    const auto kernel = [&] {
      return lists != nullptr ? lists->kernel(work, model, careful)
                              : work.kernels.mixture_sums(model, moments_for(model.covariance), careful);
    };
    {
      const engine::ExactSums sums = sum_pass(work, pass, kernel);
      // A repeated pass has the same lists.
      step.refused = lists != nullptr && careful.empty() && !lists->accept(work, model, sums);
      if (step.refused) return;
      step.totals = totals_of(model, sums, unit);
    }
    step.next = maximise(model, step.totals, options.update, rule, &step.floored);
    step.score = step.totals[SumLayout::score] / (work.data.weight() / unit);
  };
  take({});
  if (step.refused) return step;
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
  const Attempt earlier = attempt_.value_or(Attempt{0, holdout});
  attempt_.reset();
  const bool shortlist = options_.shortlist && work.shortlists != nullptr;
  Shortlists* lists = shortlist && lists_.prepare(work, model_) ? &lists_ : nullptr;
  auto [next, totals, score, floored, refused] = em_step(work, pass, model_, options_, rule_, lists);
  if (refused) {
    attempt_ = Attempt{earlier.seconds + clock.seconds(), earlier.holdout};
    return;
  }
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
  course_.record(score, options_.tolerance, moved, earlier.seconds + clock.seconds());
  const std::string of_lists = shortlist ? lists_.record(model_, moved > 0) : "";
  if (shortlist && lists_.were_stale()) course_.converged = false;
  work.context.note(fmt::format("{}: log-likelihood {:.10g}{}{}{}", pass.label, score,
                                earlier.holdout ? fmt::format(", hold-out {:.10g}", *earlier.holdout) : "",
                                of_lists,
                                moved > 0 ? fmt::format(", starved components re-seeded: {}", moved) : ""));
}

double Em::score_holdout(const Workspace& work) const {
  return sum_holdout(work, [&] { return work.kernels.mixture_sums(model_, Moments::none, {}); }) /
         work.holdout->data.weight();
}

double Em::measure(const Workspace& work) const {
  return measure_mixture(work, model_, rule_, {course_.reseeded, starved_, floored_});
}

std::optional<ShortlistReport> Em::shortlist_report() const {
  if (lists_.report().missed_mass.empty()) return std::nullopt;
  return lists_.report();
}

void Em::transfer(engine::Archive& archive) {
  transfer_mixture(archive, model_);
  archive(course_, starved_, floored_);
  if (options_.shortlist) archive(lists_, attempt_);
}

}  // namespace mixtide::algorithms
