#include "list_survey.hpp"

#include <mixtide/io/protocol.hpp>

#include "../speakers/trials.hpp"

namespace mixtide::app {
namespace {

/// A scan plans no memory, and beside training all that is free holds cached rows. A catalog takes a few
/// times the bytes of its list.
engine::Budget::Plan room_to_scan(engine::Context& context, const std::filesystem::path& list) {
  std::error_code missing;
  const std::uint64_t bytes = std::filesystem::file_size(list, missing);
  return context.budget().plan({{"catalog of " + list.string(), missing ? 0 : 8 * bytes}}, 1);
}

}  // namespace

SurveyedList::SurveyedList(engine::Context& context, const Files& files, const RunOptions& run,
                           const ListUse& use)
    : plan_(room_to_scan(context, files.paths.front())),
      observer_(context),
      job_{context.job().runtime, &observer_, context.trace(), context.job().stop, context.job().deadline},
      quiet_(job_, context.ranks()),
      samples_(quiet_, files, run, use) {
  samples_.require_features("a protocol");
}

ListSurvey SurveyedList::survey() const {
  const Data& data = *samples_.features();
  ListSurvey survey{.left_out = data.skipped()};
  for (const io::SkippedSamples& skipped : data.files()->first_skipped())
    survey.reasons.push_back({skipped.name, skipped.reason});
  survey.rows.add(data.fingerprint());
  for (const std::string& column : samples_.columns()) survey.captions.add(column);
  for (std::uint64_t sample = 0; sample < samples_.size(); ++sample) {
    survey.captions.add(samples_.key(sample)).add(samples_.label(sample));
    for (const std::string& column : samples_.columns()) survey.captions.add(samples_.cell(sample, column));
    if (samples_.rows(sample) == 0 && ++survey.left_out <= ListSurvey::most_listed)
      survey.reasons.push_back({samples_.place(sample), "it has no rows"});
  }
  return survey;
}

void SurveyedList::check_models() const { const Templates models(samples_, Templates::Role::model); }

Fingerprint SurveyedList::check_trials(const SurveyedList& enrolled, const std::filesystem::path& trials,
                                       bool tolerant) const {
  const Templates models(enrolled.samples_, Templates::Role::model);
  const Templates probes(samples_, Templates::Role::probe);
  const Trials checked(quiet_,
                       {enrolled.samples_.name(), models.size(),
                        [&](std::size_t model) { return models.caption(model).name; }},
                       probes, trials, tolerant);
  Fingerprint pairs;
  if (trials.empty()) return pairs;
  io::read_trials(trials, [&](std::string_view model, std::string_view probe, std::uint64_t /*line*/) {
    pairs.add(model).add(probe);
  });
  return pairs;
}

}  // namespace mixtide::app
