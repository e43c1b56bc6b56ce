#include "src/em.hpp"

#include <fmt/format.h>

#include "src/last_phase.hpp"
#include "src/matrices.hpp"
#include "src/passes.hpp"

namespace mixtide::algorithms {

void Em::begin(GmmModel start) {
  model_ = {std::move(start.weights), std::move(start.means), std::move(start.covariances)};
}

void Em::iterate(const Workspace& work, std::optional<double> holdout) {
  const engine::Stopwatch clock;
  const std::size_t number = course_.history.size() + 1;
  const engine::Pass pass{fmt::format("EM {}/{}", number, options_.iterations),
                          options_.iterations - number + 1};
  const SumLayout layout{model_.means.rows, model_.means.columns, Moments::second};

  engine::ExactSums sums;
  GmmModel next;
  const auto step = [&](std::span<const std::uint32_t> careful) {
    sums = engine::ExactSums();  // Two would not fit the plan.
    sums = sum_pass(work, pass, [&] { return work.kernels.mixture_sums(model_, layout.moments, careful); });
    next = maximise(model_, sums, options_.update, rule_);
  };
  step({});
  const auto unresolved = unresolved_components(model_, next, sums, options_.precision);
  if (!unresolved.empty()) {
    work.context.detail(
        fmt::format("{}: again, with exact moments for {} component(s)", pass.label, unresolved.size()));
    step(unresolved);
  }

  model_ = std::move(next);
  const bool reseeds = options_.starved == Starved::reseed;
  const std::size_t moved =
      reseeds ? reseed_starved(model_, sums, options_.update, rule_, random_.stream(number)) : 0;

  starved_ = 0;
  for (std::size_t k = 0; k < layout.components; ++k)
    starved_ += sums[layout.count(k)] < starved_count ? 1 : 0;
  starved_ -= moved;
  const double score = sums[SumLayout::score] / static_cast<double>(work.data.rows());
  course_.record(score, options_.tolerance, moved, clock.seconds());
  work.context.note(fmt::format("{}: log-likelihood {:.10g}{}{}", pass.label, score,
                                holdout ? fmt::format(", hold-out {:.10g}", *holdout) : "",
                                moved > 0 ? fmt::format(", starved components re-seeded: {}", moved) : ""));
}

double Em::score_holdout(const Workspace& work) const {
  return sum_holdout(work, [&] { return work.kernels.mixture_sums(model_, Moments::none, {}); }) /
         static_cast<double>(work.holdout->data.rows());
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
  return sums[SumLayout::score] / static_cast<double>(work.data.rows());
}

void Em::transfer(engine::Archive& archive) {
  archive(model_.weights, course_, starved_);
  transfer_matrix(archive, model_.means);
  transfer_matrix(archive, model_.covariances);
}

}  // namespace mixtide::algorithms
