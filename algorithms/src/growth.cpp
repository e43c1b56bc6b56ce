#include "src/growth.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "src/em.hpp"
#include "src/matrices.hpp"
#include "src/split_merge.hpp"

namespace mixtide::algorithms {
namespace {

constexpr std::size_t steps_between_splits = 4;

}  // namespace

bool Growth::step(const Workspace& work) {
  if (steps_ == 0) {
    Matrix mean;
    append_row(mean, columns_.mean);
    model_ = mixture_around(std::move(mean), columns_, rule_);
    if (options_.components == 1) return true;
  }
  const engine::Random random = random_.stream(steps_);
  const std::size_t step = steps_++ % steps_between_splits;
  if (step == 0) split_heaviest(random.stream(0));

  // A start needs all its parameters, whichever of them EM will change later.
  const GmmOptions updating_all{.precision = options_.precision};
  const engine::Pass pass{fmt::format("grow, {} of {} components, step {}/{}", model_.means.rows,
                                      options_.components, step + 1, steps_between_splits)};
  EmStep taken = em_step(work, pass, model_, updating_all, rule_);
  model_ = std::move(taken.next);
  if (options_.starved == Starved::reseed)
    reseed_starved(model_, taken.totals, Update{}, rule_, random.stream(1));
  return step + 1 == steps_between_splits && model_.means.rows == options_.components;
}

void Growth::split_heaviest(engine::Random random) {
  // The halves of a component without spread would stay equal, so it comes last.
  std::vector<double> promise = model_.weights;
  for (std::size_t k = 0; k < promise.size(); ++k)
    promise[k] = (rule_.has_spread(model_, k) ? promise[k] : 0) + std::numeric_limits<double>::min();
  const std::size_t count = model_.means.rows;
  split_components(model_, choose_parents(promise, std::min((count + 1) / 2, options_.components - count)),
                   rule_, random);
}

void Growth::transfer(engine::Archive& archive) {
  archive(steps_);
  transfer_mixture(archive, model_);
}

}  // namespace mixtide::algorithms
