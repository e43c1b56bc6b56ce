#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <sstream>
#include <utility>

#include <mixtide/classification.hpp>
#include <mixtide/importance.hpp>

#include "../../src/classifiers.hpp"
#include "../shared_options.hpp"

namespace mixtide::cli {
namespace {

/// Between commas, without the spaces around them.
std::vector<std::string> listed_features(const std::string& flag, const std::string& text) {
  std::vector<std::string> names;
  std::istringstream parts(text + ",");
  for (std::string name; std::getline(parts >> std::ws, name, ',');) {
    name.erase(name.find_last_not_of(' ') + 1);
    if (name.empty()) throw UsageError(fmt::format("{} has an empty name in '{}'", flag, text));
    names.push_back(name);
  }
  return names;
}

/// The first few features, for a terminal.
std::vector<std::string> leading_features(const Importance& found, std::span<const std::size_t> order) {
  std::vector<std::string> lines;
  for (const std::size_t i : order.first(std::min<std::size_t>(order.size(), 10))) {
    std::string name = found.features[i];
    std::ranges::replace_if(
        name, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
    lines.push_back(fmt::format("{:>11.5g} +- {:<8.2g} {}", found.mean[i], found.deviation[i], name));
  }
  return lines;
}

class ImportanceCommand : public Command {
 public:
  void declare(Parser& parser, Settings& settings) override {
    parser.operand("MODEL", settings.run.model_file);
    parser.section("Importance");
    parser.path({"output,o", "DIR", "The folder for importance.csv and report.html"}, settings.run.output);
    parser.count({"repeats", "N", "Permutations of each feature"}, options_.repeats,
                 {1, ImportanceOptions::most_repeats});
    parser.count({"seed", "N", "Decides the permutations"}, options_.seed);
    parser.choice<std::optional<ImportanceMetric>, ImportanceMetric>(
        {"metric", "", "What is measured of a classifier", "log-loss"}, options_.metric,
        {{"log-loss", ImportanceMetric::log_loss},
         {"accuracy", ImportanceMetric::accuracy},
         {"auc", ImportanceMetric::auc}});
    parser.choice<std::optional<Unit>, Unit>(
        {"permute-by", "", "What moves whole, and what --subsample counts", "sample for 3-D data, else row"},
        options_.permute_by, {{"row", Unit::row}, {"sample", Unit::sample}});
    parser.add({"feature-names", "FILE|A,B,...", "One name for each column", "the data's own, else numbers"},
               [this](const std::string& flag, const std::string& text) { take_names(flag, text); });
    parser.add({"group", "NAME=LIST", "Permute these together, such as energy=0,20-22; may be repeated",
                "each feature alone", true},
               [this](const std::string& flag, const std::string& text) { take_group(flag, text); });
    parser.path({"groups", "FILE", "Groups from a table with the columns feature and group", "none"},
                options_.groups_file);
    declare_input_and_running(parser, settings);
  }

  void check(const Settings& settings) const override {
    require_output(settings, "the folder for the results");
  }

  bool uses_labels() const override { return true; }

  Figures run(Session& session, Settings& settings) override {
    const auto measure = [&](const auto& model) {
      return permutation_importance(session, model, {settings.files}, options_, settings.run);
    };
    const std::filesystem::path& path = settings.run.model_file;
    const Importance found = app::holds_classifier(session, path) ? measure(load_classifier(session, path))
                                                                  : measure(session.load_model(path));
    if (settings.run.dry_run) return plan_figures(found.report);

    std::vector<std::size_t> order(found.features.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return found.mean[i]; });
    Figures figures = shape_figures(found.report);
    figures.add("permuted_by", std::string(found.permuted_by == Unit::row ? "row" : "sample"));
    figures.add("repeats", options_.repeats);
    figures.add_detail("metric", found.metric);
    figures.add(found.metric, found.baseline);
    if (found.metric == "auc") figures.add("auc_error", found.auc_error);
    figures.add_detail("features", found.features);
    figures.add_detail("importance", found.mean);
    figures.add_detail("std", found.deviation);
    std::string key = "most important";
    for (std::string& line : leading_features(found, order))
      figures.add_remark(std::exchange(key, ""), std::move(line));
    add_costs(figures, found.report);
    return figures;
  }

 private:
  void take_names(const std::string& flag, const std::string& text) {
    std::error_code ignored;
    if (text.empty()) throw UsageError(flag + " is empty");
    if (text.find(',') == std::string::npos || std::filesystem::exists(text, ignored)) {
      options_.names_file = text;
    } else {
      options_.feature_names = listed_features(flag, text);
    }
  }

  void take_group(const std::string& flag, const std::string& text) {
    const std::size_t equals = text.find('=', 1);
    if (equals == std::string::npos || equals + 1 == text.size())
      throw UsageError(
          fmt::format("{} takes a name and its features, such as energy=0,20-22, not '{}'", flag, text));
    options_.groups.push_back({text.substr(0, equals), {}, listed_features(flag, text.substr(equals + 1))});
  }

  ImportanceOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_importance_command() { return std::make_unique<ImportanceCommand>(); }

}  // namespace mixtide::cli
