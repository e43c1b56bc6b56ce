#include "list_survey.hpp"

#include <mixtide/io/protocol.hpp>

namespace mixtide::app {
namespace {

/// Passes progress on, and keeps what is said of skipped samples: "skipped FILE: REASON".
class SkipListener : public Observer {
 public:
  SkipListener(const engine::Context& outer, std::vector<io::ReportEntry>& reasons)
      : outer_(outer), reasons_(reasons) {}

  void progress(const Progress& progress) override { outer_.progress(progress); }
  void message(Severity /*severity*/, std::string_view text) override {
    constexpr std::string_view opening = "skipped ";
    const std::size_t colon = text.find(": ");
    if (!text.starts_with(opening) || colon == text.npos || reasons_.size() == ListSurvey::most_listed)
      return;
    reasons_.push_back({std::string(text.substr(opening.size(), colon - opening.size())),
                        std::string(text.substr(colon + 2))});
  }

 private:
  const engine::Context& outer_;
  std::vector<io::ReportEntry>& reasons_;
};

}  // namespace

ListSurvey survey_list(engine::Context& context, const Files& files, const RunOptions& run, ListUse use) {
  ListSurvey survey;
  SkipListener listener(context, survey.reasons);
  engine::Job job{context.job().runtime, &listener, context.trace(), context.job().stop,
                  context.job().deadline};
  engine::Context quiet(job, context.ranks());
  use.keep_columns = true;
  const Data data(quiet, {files}, run, use);

  const io::Inputs& inputs = *data.files();
  const std::vector<std::string> columns = inputs.list_columns();
  survey.rows.add(data.fingerprint());
  survey.samples = data.catalog().samples();
  survey.left_out = data.skipped();
  for (const std::string& column : columns) survey.captions.add(column);
  for (std::uint64_t sample = 0; sample < survey.samples; ++sample) {
    survey.captions.add(inputs.key(sample)).add(inputs.label(sample));
    for (const std::string& column : columns) survey.captions.add(inputs.cell(sample, column));
    if (data.catalog().sample_rows(sample).size() > 0) continue;
    if (++survey.left_out <= ListSurvey::most_listed)
      survey.reasons.push_back({inputs.key(sample), "it has no rows"});
  }
  return survey;
}

Fingerprint survey_trials(const std::filesystem::path& list) {
  Fingerprint pairs;
  if (list.empty()) return pairs;
  io::read_trials(list, [&](std::string_view model, std::string_view probe, std::uint64_t /*line*/) {
    pairs.add(model).add(probe);
  });
  return pairs;
}

}  // namespace mixtide::app
