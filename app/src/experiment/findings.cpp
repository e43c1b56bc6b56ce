#include "findings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include <mixtide/model_forms.hpp>

#include "../provenance.hpp"

namespace mixtide::app {
namespace {

std::string tally(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", fmt::group_digits(count), noun, count == 1 ? "" : "s");
}

void add_settings(std::vector<io::ReportEntry>& settings, const std::string& table, Provenance options) {
  options.erase("mixtide_version");
  options.erase(io::front_end_attribute);
  for (const auto& [name, value] : options) {
    settings.push_back({table + "." + name, value});
    std::ranges::replace(settings.back().name, '_', '-');
  }
}

Provenance settings_of_front_end(const Provenance& model) {
  Provenance settings;
  std::istringstream words(model.contains(io::front_end_attribute) ? model.at(io::front_end_attribute) : "");
  for (std::string name, value; std::getline(words >> std::ws, name, '=') && words >> value;)
    settings[name] = value;
  return settings;
}

/// Lists the first few, and returns how many there are.
std::uint64_t list_skipped(const ExperimentFindings& found, const speaker::Corpus& corpus,
                           std::vector<io::ReportEntry>& listed) {
  if (!corpus.audio.empty()) {
    for (const speaker::Features* features : {&found.training_features, &found.trial_features}) {
      for (const auto& [path, reason] : features->skipped_recordings) listed.push_back({path, reason});
    }
    return found.training_features.skipped + found.trial_features.skipped;
  }
  listed = found.training_list.reasons;
  std::uint64_t count = found.training_list.left_out;
  for (const auto& [list, survey] : found.trial_lists) {
    if (survey.rows == found.training_list.rows) continue;  // It stands in for a cohort.
    listed.insert(listed.end(), survey.reasons.begin(), survey.reasons.end());
    count += survey.left_out;
  }
  return count;
}

}  // namespace

io::ExperimentReport experiment_page(const ExperimentFindings& found, const speaker::Corpus& corpus,
                                     const speaker::Recipe& recipe, const Report& plan) {
  io::ExperimentReport page{.title = recipe.name.empty() ? "Speaker experiment" : recipe.name,
                            .version = std::string(version())};
  page.facts = {{"Protocol", corpus.protocol},
                corpus.audio.empty() ? io::ReportEntry{"Features", corpus.features}
                                     : io::ReportEntry{"Audio", corpus.audio},
                {"Training", fmt::format("{}, {}", tally(found.training.samples, "file"),
                                         tally(found.training.rows, "frame"))}};
  for (const ExperimentFindings::Group& group : found.groups) {
    page.facts.push_back(
        {"Group " + group.name,
         fmt::format("{}, {}, {}", tally(group.scoring.models, "model"), tally(group.scoring.probes, "probe"),
                     tally(group.scoring.trials, "trial"))});
  }
  page.facts.push_back(
      {"Run on", fmt::format("{} x {}", tally(plan.ranks, "rank"), tally(plan.threads, "thread"))});

  add_settings(page.settings, "features", settings_of_front_end(found.ubm.provenance));
  page.settings.push_back({"ubm.components", fmt::to_string(found.ubm.weights.size())});
  page.settings.push_back({"ubm.covariance", forms::name_of(found.ubm.covariance)});
  add_settings(page.settings, "ubm", found.ubm.provenance);
  add_settings(page.settings, "enroll", provenance_of(recipe.enroll.adaptation));
  add_settings(page.settings, "score", provenance_of(recipe.score));

  if (found.evaluated) page.groups = found.evaluated->groups;
  if (page.groups.size() < found.groups.size())
    page.why_unmeasured =
        "Error rates need a speaker for every probe, and both target and non-target trials.";
  page.log_likelihoods = found.ubm.history;
  page.log_likelihoods.push_back(found.training.log_likelihood);
  page.weights = found.ubm.weights;
  page.training_rows = found.training.rows;
  page.stages = found.stages;
  std::erase_if(page.stages, [](const io::StageReport& stage) { return stage.name.empty(); });
  page.memory_cap = plan.memory;
  const std::uint64_t skipped = list_skipped(found, corpus, page.skipped);
  page.more_skipped = skipped - std::min<std::uint64_t>(skipped, page.skipped.size());
  return page;
}

speaker::Experiment experiment_result(const ExperimentFindings& found, const speaker::Corpus& corpus,
                                      Report report) {
  speaker::Experiment result{.dev = found.groups.front().scoring, .report = std::move(report)};
  if (found.groups.size() > 1) result.eval = found.groups[1].scoring;
  if (found.evaluated) result.evaluation = found.evaluated->evaluation;
  result.extracted_files = found.training_features.extracted + found.trial_features.extracted;
  result.reused_files = found.training_features.reused + found.trial_features.reused;
  for (const io::StageReport& stage : found.stages) {
    if (stage.reused) result.reused_stages.push_back(stage.name);
  }
  result.report.samples = found.training.samples;
  result.report.rows = found.training.rows;
  result.report.columns = found.training.columns;
  std::vector<io::ReportEntry> listed;
  result.report.skipped = list_skipped(found, corpus, listed);
  return result;
}

}  // namespace mixtide::app
