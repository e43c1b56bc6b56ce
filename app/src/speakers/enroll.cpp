#include <fmt/format.h>

#include <mixtide/engine/tasks.hpp>
#include <mixtide/io/speaker_file.hpp>

#include "../provenance.hpp"
#include "calls.hpp"
#include "speaker_call.hpp"
#include "templates.hpp"

namespace mixtide::app {
namespace {

GmmModel adapted_model(const engine::Context& context, Summer& summer, const GmmModel& ubm,
                       const Templates& models, std::size_t index, const speaker::Adaptation& options) {
  const std::span<const std::uint32_t> samples = models.samples(index);
  GmmModel model = algorithms::adapt(ubm, summer.sum(context, models.utterances(), samples), options);
  for (std::size_t iteration = 1; iteration < options.iterations; ++iteration)
    model = algorithms::adapt(ubm, summer.sum(context, models.utterances(), samples, model), options);
  return model;
}

std::uint64_t warn_of_empty_models(const engine::Context& context, const Templates& models) {
  std::uint64_t count = 0;
  std::string first;
  for (std::size_t index = 0; index < models.size(); ++index) {
    if (models.rows(index) == 0 && count++ == 0) first = models.caption(index).name;
  }
  if (count > 0) {
    context.warn(fmt::format("{}: {} without any rows will score nan, first '{}'", models.utterances().name(),
                             counted(count, "model"), first));
  }
  return count;
}

}  // namespace

speaker::Enrolment enroll(const Caller& caller, const GmmModel& ubm, const Files& features,
                          const speaker::EnrollOptions& options, const RunOptions& run, const ListUse& use) {
  if (run.output.empty() && !run.dry_run) throw UsageError("-o is missing: give the file for the speakers");
  algorithms::check_adaptation(options.adaptation);
  const Background background(ubm, options.precision, run);
  SpeakerCall call(caller, background, features, run, use);
  std::optional<Templates> models;
  speaker::Enrolment result;

  const auto prepare = [&](engine::Context& context) {
    if (options.adaptation.iterations > 1) call.utterances().require_features("--iterations above 1");
    result.models = models.emplace(call.utterances(), Templates::Role::model).size();
    result.empty_models = warn_of_empty_models(context, *models);
    return engine::Needs{models->need(),
                         {"adapted models", 0, 2 * algorithms::SampleSums::bytes(background.model)},
                         io::shared_writing_need(context.ranks().size())};
  };
  const auto work = [&](engine::Context& context) {
    io::StackSpec spec{run.output, background.header(models->size(), call.utterances().front_end()),
                       [&](std::uint64_t index) { return models->caption(index); }};
    spec.header.cell_names = models->cell_names();
    spec.header.provenance.merge(provenance_of(options.adaptation));
    spec.header.provenance.merge(call.utterances().provenance());
    io::write_speakers(context, spec, [&](const io::SpeakerSink& sink) {
      engine::run_tasks(context, {"enroll", "models", models->size(), call.threads()},
                        [&](std::size_t worker, std::uint64_t index) {
                          sink(index,
                               adapted_model(context, call.summer(worker), background.model, *models, index,
                                             options.adaptation),
                               static_cast<std::int64_t>(models->rows(index)));
                        });
    });
  };
  result.report = call.run({prepare, "enroll", work, true});
  return result;
}

}  // namespace mixtide::app

namespace mixtide::speaker {

Enrolment enroll(Session& session, const GmmModel& ubm, const Files& features, const EnrollOptions& options,
                 const RunOptions& run) {
  return app::enroll({app::Resources::of(session)}, ubm, features, options, run);
}

}  // namespace mixtide::speaker
