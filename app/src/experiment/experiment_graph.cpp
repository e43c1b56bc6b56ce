// The graph of a whole experiment. Each stage is the call of one command, unless it can be reused.
#include "experiment_graph.hpp"

#include <fmt/format.h>
#include <malloc.h>

#include <algorithm>
#include <mutex>

#include <mixtide/algorithms/extractor.hpp>
#include <mixtide/io/model_file.hpp>

#include "../features.hpp"
#include "../provenance.hpp"
#include "../speakers/calls.hpp"
#include "../train.hpp"
#include "findings.hpp"
#include "memory_meter.hpp"
#include "stage_records.hpp"

namespace mixtide::app {
namespace {

namespace fs = std::filesystem;
using engine::Context;
using engine::StageId;

class ExperimentCall {
 public:
  ExperimentCall(Resources& resources, const speaker::Corpus& corpus, const io::Protocol& protocol,
                 const speaker::Recipe& recipe, const RunOptions& run, Overlap& overlap)
      : resources_(resources),
        corpus_(corpus),
        protocol_(protocol),
        recipe_(recipe),
        folder_(run.output),
        overlap_(overlap),
        run_(run),
        records_(folder_, run.checkpoint.fresh && overlap.allowed),
        call_({resources}, run_, {}) {
    run_.output = run.dry_run ? "" : folder_ / "report.html";
    if (uses_z(recipe.score.norm)) z_list_ = protocol.z_cohort.empty() ? protocol.train : protocol.z_cohort;
    if (uses_t(recipe.score.norm)) t_list_ = protocol.t_cohort.empty() ? protocol.train : protocol.t_cohort;
    for (const io::Protocol::Group& group : protocol.groups) {
      found_.groups.push_back({group.name});
      trial_lists_.insert(trial_lists_.end(), {group.enroll, group.probe});
    }
    for (const fs::path& list : {z_list_, t_list_}) {
      if (!list.empty()) trial_lists_.push_back(list);
    }
    add_stages();
  }

  speaker::Experiment run() {
    Report report = call_.run();
    if (run_.dry_run) return {.report = std::move(report)};
    return experiment_result(found_, corpus_, std::move(report));
  }

 private:
  /// Returns whether all its work was found done.
  using Work = std::function<bool(Context&)>;

  void add_stages() {
    const auto member = [this](bool (ExperimentCall::*stage)(Context&)) {
      return std::bind_front(stage, this);
    };
    std::vector<StageId> ready{call_.graph().add({"plan", [this](Context& context) { plan(context); }})};
    if (corpus_.audio.empty()) {
      ready = {add("scan trials", ready, member(&ExperimentCall::survey))};
      ready = {add("ubm", ready, member(&ExperimentCall::train))};
    } else {
      ready = {add("features train", ready, member(&ExperimentCall::extract_training))};
      const StageId trained = add("ubm", ready, member(&ExperimentCall::train));
      ready = {add("features trials", ready, member(&ExperimentCall::extract_trials))};
      ready = {add("scan trials", ready, member(&ExperimentCall::survey)), trained};
    }
    if (!t_list_.empty()) {
      ready = {add(
          "enroll cohort", ready,
          [this](Context& context) { return enroll_list(context, "cohort", t_list_, found_.cohort); }, true)};
    }
    std::vector<StageId> scored;
    for (std::size_t i = 0; i < protocol_.groups.size(); ++i) {
      const io::Protocol::Group& group = protocol_.groups[i];
      const auto enrol = [this, &group, i](Context& context) {
        return enroll_list(context, group.name, group.enroll, found_.groups[i].enrolled);
      };
      const StageId enrolled = add("enroll " + group.name, ready, enrol, true);
      scored.push_back(add("score " + group.name, {enrolled},
                           [this, i](Context& context) { return score_group(context, i); }));
    }
    const StageId evaluated = add("evaluate", scored, member(&ExperimentCall::measure));
    call_.graph().add({"report", [this](Context& /*context*/) { write_page(); }, {evaluated}});
    found_.stages.resize(call_.graph().stages().size());
  }

  StageId add(const std::string& name, std::vector<StageId> after, Work work, bool exclusive = false) {
    const StageId id = call_.graph().stages().size();
    if (!overlap_.allowed && std::ranges::count(after, id - 1) == 0) after.push_back(id - 1);
    const auto stage = [this, id, name, work = std::move(work)](Context& context) {
      if (run_.dry_run) return;
      if (++active_ > 1) overlap_.happened = true;
      const double start = clock_.seconds();
      const MemoryMeter meter;
      const bool reused = work(context);
      found_.stages[id] = {name, start, clock_.seconds() - start, max_over(context.ranks(), meter.peak()),
                           reused};
      context.note(fmt::format(
          "{}: {}", name, reused ? "reused" : fmt::format("done in {:.1f} s", found_.stages[id].seconds)));
      malloc_trim(0);  // The next stage plans with all that this one has given back.
      --active_;
    };
    return call_.graph().add({name, stage, std::move(after), {}, exclusive});
  }

  /// The options of a stage's own call.
  RunOptions writing(const fs::path& name) const {
    RunOptions run = run_;
    run.output = name.empty() || run_.dry_run ? "" : folder_ / name;
    run.graph = run.trace = "";
    run.model_file = folder_ / "ubm.h5";
    return run;
  }

  Files recordings(std::vector<fs::path> lists) const {
    return {.paths = std::move(lists),
            .root = corpus_.audio,
            .extension = corpus_.extension,
            .on_error = corpus_.on_error};
  }

  Files features(const fs::path& list) const {
    if (!corpus_.audio.empty())
      return {.paths = {list}, .root = folder_ / "extractor", .extension = ".h5", .by_key = true};
    return {.paths = {list},
            .root = corpus_.features,
            .extension = corpus_.extension,
            .dataset = corpus_.dataset,
            .on_error = corpus_.on_error,
            .by_key = true};
  }

  /// A dry run plans the first stage that works on data; the shapes for the others are not known before it.
  void plan(Context& context) {
    if (call_.result_file()) {
      keep_other_reports(folder_, "run");
      tidy_folder();
    }
    if (corpus_.audio.empty() &&
        algorithms::front_end_line(recipe_.features.front_end) != algorithms::front_end_line({}))
      context.warn(
          "the recipe's [features] have no effect with --features; give --audio to extract new ones");
    call_.report_plan(context, resources_.runtime().threads());
    if (!run_.dry_run) return;
    Report first = corpus_.audio.empty() ? train_ubm(context).report
                                         : extract(context, {protocol_.train}, trial_lists_).report;
    first.stages = call_.report().stages;
    call_.report() = std::move(first);
  }

  /// Removes what killed runs have left, and the results of earlier runs that this one will not bring up to
  /// date.
  void tidy_folder() {
    io::FolderStore(folder_).tidy();
    if (t_list_.empty()) records_.discard("enroll cohort", {folder_ / speakers_of("cohort")});
    if (protocol_.groups.size() > 1) return;
    records_.discard("enroll eval", {folder_ / speakers_of("eval")});
    records_.discard("score eval", {folder_ / scores_of("eval"), folder_ / best_matches_of("eval")});
  }

  speaker::Features extract(Context& context, const std::vector<fs::path>& lists,
                            const std::vector<fs::path>& others) const {
    RunOptions run = writing("");
    run.output = folder_ / "extractor";
    return extract_features({resources_, &context}, recordings(lists), recipe_.features, run, others);
  }

  bool extract_training(Context& context) {
    found_.training_features = extract(context, {protocol_.train}, trial_lists_);
    return found_.training_features.extracted == 0;
  }

  /// Recordings that the training list names too are done by now, so none that the UBM reads is replaced.
  bool extract_trials(Context& context) {
    std::vector<fs::path> lists = trial_lists_;
    std::erase(lists, protocol_.train);
    found_.trial_features = extract(context, lists, {});
    const std::size_t trained = found_.training_features.highest_rate,
                      tried = found_.trial_features.highest_rate;
    if (trained != tried) {
      context.warn(fmt::format(
          "the training recordings have {} Hz and the others {} Hz, so their features are not alike; "
          "--set features.sample-rate={} gives them one rate",
          trained, tried, std::min(trained, tried)));
    }
    return found_.trial_features.extracted == 0;
  }

  /// Finds the faults of the lists before, or beside, the hours that the UBM may take.
  bool survey(Context& context) {
    const auto note = [&](const fs::path& list, const SurveyedList& scanned) {
      found_.trial_lists[list] = scanned.survey();
    };
    for (std::size_t i = 0; i < protocol_.groups.size(); ++i) {
      const io::Protocol::Group& group = protocol_.groups[i];
      const SurveyedList enrolled(context, features(group.enroll), run_, use_);
      const SurveyedList probes(context, features(group.probe), run_, use_);
      note(group.enroll, enrolled);
      note(group.probe, probes);
      found_.groups[i].trials =
          probes.check_trials(enrolled, group.trials, corpus_.on_error == OnError::skip);
    }
    for (const fs::path& list : {t_list_, z_list_}) {
      if (list.empty() || found_.trial_lists.contains(list)) continue;
      const SurveyedList cohort(context, features(list), run_, use_);
      note(list, cohort);
      if (list == t_list_) cohort.check_models();
    }
    return false;
  }

  Trained<GmmModel> train_ubm(Context& context) const {
    RunOptions run = writing("ubm.h5");
    run.model_file = run_.model_file;
    return train_gmm({resources_, &context}, {features(protocol_.train)}, recipe_.ubm, run, use_);
  }

  bool train(Context& context) {
    found_.training_list = SurveyedList(context, features(protocol_.train), run_, use_).survey();
    Fingerprint inputs = found_.training_list.rows;
    inputs.add(identity_of(recipe_.ubm)).add(recipe_.ubm.components).add(recipe_.ubm.iterations);
    const fs::path file = folder_ / "ubm.h5";
    const bool reused = records_.reuse_or(
        context, {"ubm", inputs, {file}, [&](engine::Archive& archive) { archive(found_.training); }}, [&] {
          Trained<GmmModel> trained = train_ubm(context);
          found_.ubm = std::move(trained.model);
          found_.training = {trained.score, trained.report.samples, trained.report.rows,
                             trained.report.columns};
          note_use(trained.report);
        });
    if (reused) found_.ubm = std::get<GmmModel>(io::read_model(file));
    return reused;
  }

  /// Of the UBM and a list.
  Fingerprint inputs_of(const fs::path& list, std::optional<Precision> precision) const {
    const ListSurvey& survey = found_.trial_lists.at(list);
    const bool single = precision.value_or(training_precision(found_.ubm)) == Precision::float32;
    return Fingerprint()
        .add(hash_of(found_.ubm))
        .add(survey.rows)
        .add(survey.captions)
        .add(single ? "single" : "double");
  }

  static std::string speakers_of(const std::string& group) { return "speakers-" + group + ".h5"; }
  static std::string best_matches_of(const std::string& group) { return "best-match-" + group + ".csv"; }
  static std::string scores_of(const std::string& group) { return "scores-" + group + ".csv"; }

  bool enroll_list(Context& context, const std::string& group, const fs::path& list, Fingerprint& inputs) {
    inputs = inputs_of(list, recipe_.enroll.precision).add(provenance_of(recipe_.enroll.adaptation));
    const RunOptions run = writing(speakers_of(group));
    return records_.reuse_or(
        context, {"enroll " + group, inputs, {run.output}, [](engine::Archive&) {}}, [&] {
          note_use(
              enroll({resources_, &context}, found_.ubm, features(list), recipe_.enroll, run, use_).report);
        });
  }

  bool score_group(Context& context, std::size_t index) {
    const io::Protocol::Group& group = protocol_.groups[index];
    ExperimentFindings::Group& found = found_.groups[index];
    speaker::ScoreOptions options{recipe_.score, group.trials};
    Files probes = features(group.probe);
    probes.on_error = corpus_.on_error;  // It covers trials with unknown names too.
    options.best_match = folder_ / best_matches_of(group.name);
    options.z_cohort = z_list_.empty() ? Files() : features(z_list_);
    options.t_cohort = t_list_.empty() ? "" : folder_ / speakers_of("cohort");
    found.scored = inputs_of(group.probe, recipe_.score.precision);
    found.scored.add(found.enrolled).add(found.trials).add(found_.cohort).add(provenance_of(recipe_.score));
    if (!z_list_.empty()) found.scored.add(inputs_of(z_list_, recipe_.score.precision));

    const RunOptions run = writing(scores_of(group.name));
    const auto transfer = [&counts = found.scoring](engine::Archive& archive) {
      archive(counts.models, counts.probes, counts.trials, counts.failed, counts.unlabelled, counts.rejected,
              counts.identified);
    };
    return records_.reuse_or(
        context, {"score " + group.name, found.scored, {run.output, options.best_match}, transfer}, [&] {
          found.scoring = score({resources_, &context}, found_.ubm, folder_ / speakers_of(group.name), probes,
                                options, run, use_);
          note_use(found.scoring.report);
        });
  }

  bool measure(Context& context) {
    const speaker::EvaluateOptions& costs = recipe_.evaluate;
    Fingerprint inputs;
    inputs.add(fmt::format("{} {} {}", costs.p_target, costs.cost_miss, costs.cost_false_alarm));
    std::vector<fs::path> files;
    for (const ExperimentFindings::Group& group : found_.groups) {
      if (group.scoring.unlabelled > 0) {
        context.warn(fmt::format("{} is not evaluated, because {} of its trials lack a speaker",
                                 scores_of(group.name), group.scoring.unlabelled));
        break;
      }
      inputs.add(group.scored);
      files.push_back(folder_ / scores_of(group.name));
    }
    if (files.empty()) return false;
    Evaluated& evaluated = found_.evaluated.emplace();
    const bool reused = records_.reuse_or(
        context, {"evaluate", inputs, files, [&](engine::Archive& archive) { archive(evaluated); }}, [&] {
          evaluated = evaluate({resources_, &context}, files[0], files.size() > 1 ? files[1] : "", costs,
                               writing(""));
        });
    if (evaluated.groups.size() < files.size())
      context.warn("error rates need both target and non-target trials");
    return reused;
  }

  void note_use(const Report& stage) {
    const std::lock_guard lock(mutex_);
    if (stage.device == "gpu") call_.report().device = stage.device;
  }

  void write_page() {
    if (const auto& file = call_.result_file())
      io::write_report(experiment_page(found_, corpus_, recipe_, call_.report()), *file);
  }

  Resources& resources_;
  const speaker::Corpus& corpus_;
  const io::Protocol& protocol_;
  const speaker::Recipe& recipe_;
  fs::path folder_;
  Overlap& overlap_;
  RunOptions run_;
  ListUse use_{.default_extension = ".h5"};
  fs::path z_list_, t_list_;  ///< Empty unless the scores are normalised that way.
  std::vector<fs::path> trial_lists_;
  StageRecords records_;
  GraphCall call_;
  engine::Stopwatch clock_;
  ExperimentFindings found_;
  std::mutex mutex_;
  std::atomic<int> active_ = 0;
};

}  // namespace

speaker::Experiment run_experiment_graph(Resources& resources, const speaker::Corpus& corpus,
                                         const io::Protocol& protocol, const speaker::Recipe& recipe,
                                         const RunOptions& run, Overlap& overlap) {
  return ExperimentCall(resources, corpus, protocol, recipe, run, overlap).run();
}

}  // namespace mixtide::app
