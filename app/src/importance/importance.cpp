#include <mixtide/importance.hpp>

#include <fmt/format.h>

#include <algorithm>

#include <mixtide/io/importance_files.hpp>

#include "../call.hpp"
#include "importance_call.hpp"

namespace mixtide::app {
namespace {

void check_importance(const ImportanceOptions& options) {
  if (options.repeats == 0 || options.repeats > ImportanceOptions::most_repeats) {
    throw UsageError(fmt::format("--repeats is {}, but must be from 1 to {}", options.repeats,
                                 ImportanceOptions::most_repeats));
  }
  if (options.permute_by == Unit::label) throw UsageError("--permute-by takes row or sample");
  if (!options.feature_names.empty() && !options.names_file.empty())
    throw UsageError("give the features' names either as a list or in a file");
}

void refuse_metric_for(const ImportanceOptions& options, const std::string& name) {
  if (options.metric) throw UsageError(fmt::format("--metric is for a classifier, and {} is not one", name));
}

io::ImportanceReport importance_report(ImportanceCall& call, const Judge& judge,
                                       const ImportanceOptions& options, const RunOptions& run) {
  const Importance& result = call.result();
  const engine::Catalog& catalog = call.data().catalog();
  io::ImportanceReport report{.title = run.model_file.filename().string(),
                              .version = std::string(version()),
                              .metric = result.metric == "auc" ? "AUC" : result.metric,
                              .baseline = result.baseline,
                              .rises = judge.traits().negated,
                              .grouped = call.grouped()};
  if (report.metric.starts_with("log_")) report.metric[3] = '-';
  report.facts = {{"Data", call.data().name()},
                  {"Permuted", result.permuted_by == Unit::row
                                   ? counted(catalog.rows(), "row")
                                   : fmt::format("{} series of {}", catalog.samples(),
                                                 counted(catalog.sample_rows(0).size(), "row"))},
                  {"Repeats", std::to_string(options.repeats)},
                  {"Seed", std::to_string(options.seed)}};
  for (std::size_t i = 0; i < result.features.size(); ++i)
    report.features.push_back({result.features[i], result.mean[i], result.deviation[i]});
  std::ranges::stable_sort(report.features, std::greater(), &io::FeatureImportance::mean);
  return report;
}

/// The folder for the results, which goes again if it is new and stays empty.
class ImportanceFolder {
 public:
  /// Collective.
  ImportanceFolder(engine::Communicator ranks, const std::filesystem::path& path) {
    ranks.together([&] {
      std::error_code error;
      if (ranks.is_root() && !path.empty() && std::filesystem::create_directories(path, error)) made_ = path;
      if (error) throw Error(fmt::format("cannot make the folder {}: {}", path.string(), error.message()));
    });
  }
  ImportanceFolder(const ImportanceFolder&) = delete;
  ImportanceFolder& operator=(const ImportanceFolder&) = delete;
  ~ImportanceFolder() {
    std::error_code not_empty;
    if (!made_.empty()) std::filesystem::remove(made_, not_empty);
  }

 private:
  std::filesystem::path made_;
};

Importance run_importance(Session& session, Judge& judge, const Input& input,
                          const ImportanceOptions& options, const RunOptions& given) {
  check_importance(options);
  Resources& resources = Resources::of(session);
  const std::filesystem::path folder = given.dry_run ? "" : given.output;
  const ImportanceFolder made(resources.new_communicator(), folder);
  RunOptions run = given;
  run.output = folder.empty() ? folder : folder / "importance.csv";
  std::vector<std::filesystem::path> read = paths_of(input);
  for (const std::filesystem::path& path : {options.names_file, options.groups_file}) {
    if (!path.empty()) read.push_back(path);
  }

  GraphCall call({resources}, run, read);
  ImportanceCall job(call, judge, input, options, run);
  std::optional<io::OutputFile> page;
  const auto then = [&](const char* name, bool when_dry, std::function<void(engine::Context&)> work) {
    if (run.dry_run && !when_dry) work = [](engine::Context&) {};
    engine::Stage stage{name, std::move(work)};
    if (!call.graph().stages().empty()) stage.after = {call.graph().stages().size() - 1};
    call.graph().add(std::move(stage));
  };
  then("scan", true, [&](engine::Context& context) {
    job.scan(context);
    if (!context.ranks().is_root()) return;
    keep_outputs_off(job.data(), run);
    read.insert(read.end(), {run.model_file, run.graph, run.trace});
    if (folder.empty()) return;
    keep_other_reports(folder, "importance");
    page = prove_further_output("-o", folder / "report.html", read, &job.data());
  });
  then("plan", true, [&](engine::Context& context) { job.plan(context); });
  then("permute", false, [&](engine::Context& context) { job.permute(context); });
  then("report", false, [&](engine::Context& /*context*/) {
    const std::optional<io::OutputFile>& table = call.result_file();
    if (!page || !table) return;
    const io::ImportanceReport report = importance_report(job, judge, options, run);
    io::write_importance_page(report, *page);
    io::write_importance_table(report, *table);
  });
  job.result().report = call.run();
  return std::move(job.result());
}

}  // namespace
}  // namespace mixtide::app

namespace mixtide {

Importance permutation_importance(Session& session, const Model& model, const Input& input,
                                  const ImportanceOptions& options, const RunOptions& run) {
  const std::string name = app::model_name(run, "the model");
  app::refuse_metric_for(options, name);
  return app::run_importance(session, *app::make_judge(model, name), input, options, run);
}

Importance permutation_importance(Session& session, const Classifier& model, const Input& input,
                                  const ImportanceOptions& options, const RunOptions& run) {
  const ImportanceMetric metric = options.metric.value_or(ImportanceMetric::log_loss);
  return app::run_importance(session, *app::make_judge(model, app::model_name(run, "the model"), metric),
                             input, options, run);
}

Importance permutation_importance(Session& session, const CallableModel& model, const Input& input,
                                  const ImportanceOptions& options, const RunOptions& run) {
  app::refuse_metric_for(options, "a CallableModel");
  return app::run_importance(session, *app::make_judge(model), input, options, run);
}

}  // namespace mixtide
