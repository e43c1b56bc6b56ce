#include <mixtide/selection.hpp>

#include <fmt/format.h>

#include <numeric>

#include <mixtide/io/model_file.hpp>

#include "../classifiers.hpp"
#include "../labels.hpp"
#include "../provenance.hpp"
#include "results.hpp"
#include "tournament.hpp"

namespace mixtide::app {
namespace {

/// The options of a call whose result, and lock, is the table.
RunOptions for_trial_table(RunOptions run) {
  if (run.checkpoint.when == CheckpointOptions::When::periodically && !(run.checkpoint.seconds > 0))
    throw UsageError("--checkpoint-every must be more than 0 seconds");
  run.output = run.output.empty() || run.dry_run ? "" : run.output / "trials.csv";
  return run;
}

/// The graph scan -> plan -> read -> search -> save.
class ModelSearch {
 public:
  ModelSearch(Resources& resources, const Input& input, const Grid& grid, const RunOptions& run)
      : resources_(resources),
        input_(input),
        grid_(grid),
        run_(run),
        table_run_(for_trial_table(run)),
        call_({resources}, table_run_, paths_of(input)) {
    call_.graph().add({"scan", [this](engine::Context& context) { scan(context); }});
    call_.graph().add({"plan", [this](engine::Context& context) { plan(context); }, {0}});
    then("read", &ModelSearch::read);
    then("search", &ModelSearch::search);
    if (!run.output.empty()) then("save", &ModelSearch::save);
  }

  Selection run() {
    result_.report = call_.run([this](const Stopped& stopped) { save_at_stop(stopped); });
    return std::move(result_);
  }

 private:
  void then(std::string name, void (ModelSearch::*work)(engine::Context&)) {
    const auto stage = [this, work](engine::Context& context) {
      if (!run_.dry_run) (this->*work)(context);
    };
    call_.graph().add({std::move(name), stage, {call_.graph().stages().size() - 1}});
  }

  void scan(engine::Context& context) {
    const auto* files = std::get_if<Files>(&input_.source);
    const bool labels =
        grid_.per_label() || grid_.resamples() > 0 || (files != nullptr && !files->labels.empty());
    data_.emplace(context, input_, table_run_,
                  ListUse{.takes_holdout = view_of(input_).score_holdout, .takes_labels = labels});
    if (!context.ranks().is_root()) return;
    keep_outputs_off(*data_, table_run_);
    if (table_run_.output.empty()) return;
    keep_other_reports(run_.output, "select");
    std::vector<std::filesystem::path> taken = paths_of(input_);
    taken.insert(taken.end(), {run_.graph, run_.trace});
    model_file_ = prove_further_output("-o", run_.output / "best.h5", taken, &*data_);
    page_file_ = prove_further_output("-o", run_.output / "report.html", taken, &*data_);
  }

  void plan(engine::Context& context) {
    resamples_.emplace(input_, *data_, grid_);
    setting_.emplace(TrialSetting{grid_, *resamples_, *data_});
    const std::size_t workers = sum_over(context.ranks(), resources_.runtime().threads());
    fitters_.emplace(context, resources_, run_, *setting_, [&](std::uint64_t model_bytes) {
      engine::Needs needs = Tournament::needs(grid_, model_bytes, workers);
      needs.push_back(resamples_->need());
      if (data_->labels() != nullptr) needs.push_back(data_->labels()->need());
      // A model's file, and beyond that what writing any takes.
      if (!run_.output.empty() || run_.dry_run)
        needs.push_back({"writing the model", 3 * model_bytes + io::model_writing_need(1, 1).bytes});
      return needs;
    });
    fitters_->report_plan(context, call_);
    result_.criterion = grid_.criterion();
    result_.candidates = grid_.candidates();
    result_.fits = grid_.trials();
    result_.concurrent_fits = fitters_->concurrent_fits();
    result_.shared_passes = fitters_->shares_passes();
    if (run_.dry_run) return;
    context.note(describe_plan(call_.report(), fitters_->device()));
    context.note(fmt::format(
        "{} by {}{}{}: {}{}, {} at a time{}", counted(grid_.candidates().size(), "candidate"),
        grid_.criterion_name(), grid_.resamples() > 0 ? " on " : "", resamples_->description(),
        grid_.halvings() > 0 && grid_.resamples() > 0 ? "at most " : "", counted(grid_.trials(), "fit"),
        result_.concurrent_fits, result_.shared_passes ? " sharing each pass" : ""));
  }

  void read(engine::Context& context) {
    context.ranks().together([&] { resamples_->survey(context); });
    const bool hashes = !run_.output.empty() && data_->files() == nullptr;
    const std::uint64_t values = fitters_->read(context, hashes);
    data_->warn_of_retries(context);
    tournament_.emplace(grid_, *fitters_, run_);
    ledger_.emplace(run_, identity(values), context.ranks().is_root(),
                    [this](engine::Archive& archive) { archive(*tournament_); });
    if (ledger_->resume(context)) {
      result_.resumed_fits = tournament_->fits_made();
      context.note(
          fmt::format("Resuming from {} after {}", ledger_->name(), counted(*result_.resumed_fits, "fit")));
    }
    resumable_ = ledger_->saves();
  }

  Provenance identity(std::uint64_t values) const {
    Provenance identity = grid_.identity();
    identity.merge(identity_of(data_->parts()));
    identity["--split-seed"] = fmt::to_string(view_of(input_).seed);
    identity["resamples"] = resamples_->description();
    identity["device"] = fitters_->device().kind();
    identity["rows"] = fmt::to_string(data_->catalog().rows());
    identity["columns"] = fmt::to_string(data_->catalog().columns());
    identity["rows in a block"] = fmt::to_string(setting_->block_rows);
    if (data_->labels() != nullptr) identity["the labels"] = fmt::format("{:016x}", data_->labels()->hash());
    if (data_->files() == nullptr) identity["the array's values"] = fmt::format("{:016x}", values);
    identity["the files' names, order, sizes or times"] = fmt::format("{:016x}", data_->fingerprint());
    return identity;
  }

  void search(engine::Context& context) {
    tournament_->play(context, *ledger_);
    const Standings& standings = tournament_->standings();
    TrialOutcome& champion = tournament_->champion();
    if (standings.failed_fits() == standings.fits() || champion.record.failed()) {
      ledger_->remove();
      if (standings.failed_fits() == 0) throw Error("the final fit failed: " + champion.record.error);
      throw Error(fmt::format("{}: no fit succeeded to the end. The first that failed: {}", data_->name(),
                              standings.first_error()));
    }
    for (std::size_t i = 0; i < result_.candidates.size(); ++i) result_.candidates[i] = standings.result(i);
    result_.best = tournament_->champion_order().candidate;
    result_.fits = standings.fits();
    result_.failed_fits = standings.failed_fits();
    result_.log_likelihood = champion.record.log_likelihood;
    result_.converged = champion.record.converged;
    if (data_->parts().holdout)
      result_.holdout_score = grid_.per_label() ? champion.record.auc : champion.record.holdout;
    take_model(champion);
    if (result_.failed_fits > 0) {
      context.warn(fmt::format("{} of {} failed. The first: {}", result_.failed_fits,
                               counted(result_.fits, "fit"), standings.first_error()));
    }
    if (grid_.options().bootstrap > 0 &&
        (grid_.criterion() == Criterion::bic || grid_.criterion() == Criterion::aic)) {
      context.warn(
          "a bootstrap repeats rows, so BIC and AIC favour too many components. Judge by the rows that it "
          "leaves out, or leave --bootstrap out.");
    }
    context.note("The best has " + describe_candidate(result_.candidates[result_.best]));
  }

  void take_model(TrialOutcome& champion) {
    Provenance provenance = provenance_of(setting_->fit_options(tournament_->champion_order()));
    provenance.merge(Provenance(data_->parts().provenance));
    if (setting_->starts_directly()) provenance["init"] = "kmeans++";
    provenance["selected_by"] = grid_.criterion_name();
    if (const std::string settings = data_->front_end(); !settings.empty())
      provenance[io::front_end_attribute] = settings;
    if (!grid_.per_label()) {
      result_.model.emplace<GmmModel>(std::get<GmmModel>(std::move(champion.fits.front().model))).provenance =
          provenance;
      return;
    }
    Classifier& classifier = result_.model.emplace<Classifier>();
    const double rows = std::accumulate(champion.rows.begin(), champion.rows.end(), 0.0);
    for (std::size_t c = 0; c < champion.fits.size(); ++c) {
      classifier.names.push_back(
          data_->labels()->names()[static_cast<std::size_t>(resamples_->classes()[c])]);
      classifier.priors.push_back(champion.rows[c] / rows);
      classifier.rows.push_back(static_cast<std::uint64_t>(champion.rows[c]));
      classifier.mixtures.push_back(std::get<GmmModel>(std::move(champion.fits[c].model)));
    }
    classifier.provenance = provenance;
  }

  void save(engine::Context& context) {
    if (!context.ranks().is_root() || !model_file_ || !page_file_) return;
    if (const auto& table = call_.result_file()) write_trial_table(grid_, result_, *ledger_, *table);
    if (const auto* classifier = std::get_if<Classifier>(&result_.model)) {
      write_classifier(*classifier, *model_file_);
    } else {
      io::write_model(std::get<GmmModel>(result_.model), *model_file_);
    }
    write_selection_page(*setting_, result_, tournament_->standings().first_error(), *page_file_);
    resumable_ = false;
    ledger_->remove();
  }

  void save_at_stop(const Stopped& stopped) {
    if (ledger_ && !ledger_->saves() && !result_.resumed_fits) ledger_->remove();
    if (!resumable_) return;
    try {
      ledger_->save();
    } catch (const Error& error) {
      throw Error(fmt::format("{}, and the latest work is not saved: {}", stopped.what(), error.what()));
    }
    throw Stopped(fmt::format("{}. Run the same command again{} to go on from {}.", stopped.what(),
                              run_.checkpoint.fresh ? ", but without --fresh," : "", ledger_->name()));
  }

  Resources& resources_;
  const Input& input_;
  const Grid& grid_;
  const RunOptions& run_;
  RunOptions table_run_;
  GraphCall call_;
  std::optional<io::OutputFile> model_file_;
  std::optional<io::OutputFile> page_file_;
  // Each of these outlives the next.
  std::optional<Data> data_;
  std::optional<Resamples> resamples_;
  std::optional<TrialSetting> setting_;
  std::optional<Fitters> fitters_;
  std::optional<Tournament> tournament_;
  std::optional<Ledger> ledger_;
  bool resumable_ = false;
  Selection result_;
};

}  // namespace
}  // namespace mixtide::app

namespace mixtide {

Selection select(Session& session, const Input& input, const SelectOptions& options, const RunOptions& run) {
  const app::Grid grid(options, app::view_of(input));
  app::Resources& resources = app::Resources::of(session);
  bool made_folder = false;
  std::error_code error;
  resources.new_communicator().together([&] {
    if (!resources.world().is_root() || run.dry_run || run.output.empty()) return;
    made_folder = std::filesystem::create_directories(run.output, error);
    if (error)
      throw Error(fmt::format("cannot make the folder {}: {}", run.output.string(), error.message()));
  });
  try {
    return app::ModelSearch(resources, input, grid, run).run();
  } catch (...) {
    if (made_folder) std::filesystem::remove(run.output, error);  // Only if it is empty.
    throw;
  }
}

}  // namespace mixtide
