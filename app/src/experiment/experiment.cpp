#include <fmt/format.h>

#include <algorithm>

#include <mixtide/algorithms/extractor.hpp>
#include <mixtide/algorithms/sample_sums.hpp>
#include <mixtide/algorithms/trainer.hpp>
#include <mixtide/model_forms.hpp>

#include "../evaluation.hpp"
#include "../provenance.hpp"
#include "experiment_graph.hpp"

namespace mixtide::app {
namespace {

/// So that no stage is refused for its options after hours of others.
void check_experiment(const speaker::Corpus& corpus, const speaker::Recipe& recipe, const RunOptions& run) {
  if (corpus.protocol.empty()) throw UsageError("--protocol is missing: give the folder of the lists");
  if (corpus.audio.empty() == corpus.features.empty())
    throw UsageError("give either --audio or --features: the folder that listed paths are relative to");
  if (run.output.empty() && !run.dry_run) throw UsageError("-o is missing: give the folder for the results");
  if (std::error_code ignored; std::filesystem::equivalent(run.model_file, run.output / "ubm.h5", ignored)) {
    throw UsageError(fmt::format("ubm.init is {}, which this run would overwrite. Copy it elsewhere first.",
                                 run.model_file.string()));
  }
  const auto check = [](const char* table, const std::function<void()>& checks) {
    try {
      checks();
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("in the recipe's [{}]: {}", table, error.what()));
    }
  };
  check("features", [&] { algorithms::check_front_end(recipe.features.front_end); });
  check("ubm", [&] {
    algorithms::make_recipe(recipe.ubm);
    if (const Covariance form = covariance_wanted(recipe.ubm); forms::has_matrices(form)) {
      throw UsageError(fmt::format(
          "the covariance is {}, but enrolment and scoring need diag or spherical. Set ubm.covariance=diag.",
          forms::name_of(form)));
    }
  });
  check("enroll", [&] { algorithms::check_adaptation(recipe.enroll.adaptation); });
  check("evaluate", [&] { check_costs(recipe.evaluate); });
}

}  // namespace
}  // namespace mixtide::app

namespace mixtide::speaker {

Recipe gmm_default() {
  return {
      .name = "gmm-default",
      .ubm = {.components = 256, .iterations = 25, .tolerance = 0, .variance_floor = 5e-4, .relocate = false},
      .enroll = {.adaptation = {.variance_floor = 5e-4}}};
}

Experiment run_experiment(Session& session, const Corpus& corpus, const Recipe& recipe,
                          const RunOptions& run) {
  app::check_experiment(corpus, recipe, run);
  app::Resources& resources = app::Resources::of(session);
  engine::Communicator ranks = resources.new_communicator();
  io::Protocol protocol;
  ranks.together([&] { protocol = io::find_protocol(corpus.protocol); });
  ranks.together([&] {
    std::error_code error;
    if (ranks.is_root() && !run.dry_run) std::filesystem::create_directories(run.output, error);
    if (error)
      throw Error(fmt::format("cannot make the folder {}: {}", run.output.string(), error.message()));
  });

  const engine::Budget& budget = resources.runtime().budget();
  const std::uint64_t refusals = budget.refusals();
  const engine::Stopwatch clock;
  app::Overlap overlap;
  try {
    return app::run_experiment_graph(resources, corpus, protocol, recipe, run, overlap);
  } catch (const Error&) {
    if (ranks.sum(overlap.happened && budget.refusals() > refusals ? 1 : 0) == 0) throw;
  }
  overlap.allowed = false;
  if (run.observer != nullptr && ranks.is_root())
    run.observer->message(Severity::note, "Memory allows only one stage at a time; going on that way.");
  RunOptions rest = run;
  if (run.time_limit > 0) rest.time_limit = std::max(run.time_limit - clock.seconds(), 1e-3);
  return app::run_experiment_graph(resources, corpus, protocol, recipe, rest, overlap);
}

}  // namespace mixtide::speaker
