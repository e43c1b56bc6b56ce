#include <fmt/format.h>

#include <algorithm>

#include <mixtide/io/report.hpp>

#include "cards.hpp"
#include "page.hpp"

namespace mixtide::io::report {
namespace {

Html error_tile(std::string_view name, const ErrorRates& rates, const std::string& where, bool leading) {
  return tile(name, percent((rates.far + rates.frr) / 2),
              fmt::format("FAR\u00a0{}, FRR\u00a0{}\n{}", percent(rates.far), percent(rates.frr), where),
              leading);
}

std::string four_decimals(double value) { return value < 10 ? fmt::format("{:.4f}", value) : number(value); }

Html headline(const GroupReport& group) {
  Html tiles;
  if (group.at_dev_threshold) {
    tiles += error_tile("Half total error rate", *group.at_dev_threshold, "at the threshold of dev", true);
  }
  tiles += error_tile("Equal error rate", group.at_threshold, "at threshold " + number(group.threshold),
                      !group.at_dev_threshold);
  tiles += tile(
      "Minimum DCF", four_decimals(group.min_dcf),
      fmt::format("at a prior of {}\nBob prints {}", number(group.p_target), percent(group.min_dcf_bob)));
  tiles += tile("AUC", four_decimals(group.auc), "area under the ROC curve");
  tiles += tile("Cllr", four_decimals(group.cllr), "in bits, without calibration");
  Html content = tile_row(tiles);
  if (group.failed > 0)
    content += notice(fmt::format("Left out: {} without a score.", count_of(group.failed, "trial")));
  return section(fmt::format("Results on {}", group.name), content);
}

Html score_charts(std::span<const GroupReport> groups) {
  Html distributions;
  for (const GroupReport& group : groups) distributions += score_card(group);
  if (!distributions.source.empty()) distributions = element(R"(div class="stack")", distributions);
  return columns(det_card(groups) + distributions);
}

Html settings_cards(const std::vector<ReportEntry>& settings) {
  std::vector<std::pair<std::string, std::vector<ReportEntry>>> tables;
  for (const ReportEntry& setting : settings) {
    const std::size_t dot = setting.name.find('.');
    const std::string name = dot == std::string::npos ? "" : setting.name.substr(0, dot);
    auto table = std::ranges::find(tables, name, [](const auto& one) { return one.first; });
    if (table == tables.end()) table = tables.insert(table, {name, {}});
    table->second.push_back({setting.name.substr(dot + 1), setting.value});
  }
  Html cards;
  for (const auto& [name, entries] : tables) cards += card(name, "", entry_list(entries));
  return tables.empty() ? cards : element(R"(div class="settings")", cards);
}

Html skipped_files(std::span<const ReportEntry> listed, std::uint64_t more) {
  if (listed.empty() && more == 0) return element(R"(p class="remark")", "None.");
  const std::size_t in_view = listed.size() <= 12 ? listed.size() : 8;
  Html content = entry_list(listed.first(in_view));
  if (in_view < listed.size()) {
    content +=
        element("details", element("summary", fmt::format("Show {} more", grouped(listed.size() - in_view))) +
                               entry_list(listed.subspan(in_view)));
  }
  return card(
      count_of(listed.size() + more, "file") + " left out",
      more > 0 ? fmt::format("{} of them {} not listed here.", grouped(more), more == 1 ? "is" : "are") : "",
      element(R"(div class="files")", content));
}

Html experiment_sections(const ExperimentReport& experiment) {
  Html sections;
  for (const GroupReport& group : experiment.groups) sections += headline(group);
  if (experiment.groups.empty() || !experiment.why_unmeasured.empty()) {
    const std::string& why = experiment.why_unmeasured;
    sections += section("Not evaluated", notice(why.empty() ? "There are no error rates." : why));
  }
  sections += section("Scores", score_charts(experiment.groups));
  sections +=
      section("Background model", columns(convergence_card(experiment.log_likelihoods) +
                                          occupancy_card(experiment.weights, experiment.training_rows)));
  sections += section("Time and memory", timeline_card(experiment.stages, experiment.memory_cap));
  sections += section("Skipped files", skipped_files(experiment.skipped, experiment.more_skipped));
  return sections + section("Recipe", settings_cards(experiment.settings));
}

}  // namespace
}  // namespace mixtide::io::report

namespace mixtide::io {

void write_report(const ExperimentReport& experiment, const OutputFile& file) {
  file.write(
      report::page({"run", "Speaker experiment", experiment.title, experiment.version, experiment.facts},
                   report::experiment_sections(experiment)));
}

}  // namespace mixtide::io
