#include "train.hpp"

#include <fmt/format.h>

#include <array>
#include <utility>

#include <mixtide/algorithms/covariance.hpp>
#include <mixtide/algorithms/few_rows.hpp>
#include <mixtide/algorithms/holdout.hpp>
#include <mixtide/algorithms/online.hpp>
#include <mixtide/io/model_file.hpp>
#include <mixtide/io/scratch_spill.hpp>
#include <mixtide/model_forms.hpp>

#include "call.hpp"
#include "checkpoints.hpp"
#include "provenance.hpp"

namespace mixtide {
namespace {

struct StartWidth {
  std::size_t operator()(const Matrix& centroids) const { return centroids.columns; }
  std::size_t operator()(const GmmModel& mixture) const { return mixture.means.columns; }
  template <class Method>
  std::size_t operator()(Method /*method*/) const {
    return 0;
  }
};

template <class... Starts>
Provenance start_provenance(const std::variant<Starts...>& start) {
  if constexpr ((std::is_same_v<Starts, GmmModel> || ...)) {
    if (const auto* mixture = std::get_if<GmmModel>(&start)) return mixture->provenance;
  }
  return {};
}

/// A dry run needs no output, but plans for one.
bool plans_output(const RunOptions& run) { return !run.output.empty() || run.dry_run; }

/// Arrays have no fingerprint, and a device or a pipe has no place beside it.
bool keeps_checkpoints(const Input& input, const RunOptions& run) {
  return std::holds_alternative<Files>(input.source) && plans_output(run) && !io::is_stream(run.output);
}

/// A state with its scores on the hold-out, if there is one, as a checkpoint keeps them.
template <class State>
struct Scored {
  Scored(State& of, algorithms::HoldoutRecord* scores) : state(of), record(scores) {}
  void transfer(engine::Archive& archive) {
    archive(state);
    if (record != nullptr) archive(*record);
  }

  State& state;
  algorithms::HoldoutRecord* record;
};

Metric metric_of(const KMeansOptions& options) { return options.metric; }
Metric metric_of(const GmmOptions& /*options*/) { return Metric::euclidean; }
bool wants_shortlists(const KMeansOptions& /*options*/) { return false; }
bool wants_shortlists(const GmmOptions& options) { return options.shortlist; }

/// Of the model from which shortlists are made.
std::size_t anchor_bytes(const algorithms::Workload& workload, std::size_t components) {
  const Covariance form = workload.covariance == Covariance::tied ? Covariance::tied : Covariance::diagonal;
  return forms::mixture_bytes(form, components, workload.columns);
}

app::ListUse for_training(app::ListUse use, const View& view) {
  use.takes_holdout = view.score_holdout;
  use.takes_weights = true;
  return use;
}

std::size_t checked_patience(std::size_t patience, const View& view) {
  if (patience > 0 && (view.holdout == 0 || !view.score_holdout))
    throw UsageError("--patience needs --holdout F, whose score it watches");
  if (patience > 0 && view.part == Part::holdout)
    throw UsageError("--patience watches the hold-out, but --part holdout trains on it");
  return patience;
}

template <class Options>
std::unique_ptr<algorithms::Recipe> recipe_for(Options options) {
  if (options.batch_rows > 0) return algorithms::make_online_recipe(std::move(options));
  return algorithms::make_recipe(std::move(options));
}

/// The graph scan -> plan -> columns -> each phase of each restart -> save.
class Training {
 public:
  template <class Options>
  Training(const app::Caller& caller, const Input& input, Options options, const RunOptions& run,
           const app::ListUse& use = {})
      : run_(run),
        provenance_(app::provenance_of(options)),
        identity_(app::identity_of(options)),
        iterations_(options.iterations),
        patience_(checked_patience(options.patience, app::view_of(input))),
        metric_(metric_of(options)),
        relocate_(options.relocate),
        shortlist_(wants_shortlists(options)),
        may_checkpoint_(keeps_checkpoints(input, run)),
        start_width_(std::visit(StartWidth(), options.init)),
        start_provenance_(start_provenance(options.init)),
        recipe_(recipe_for(std::move(options))),
        call_(
            caller, input, run,
            [this](const app::Data& data, std::size_t rows) { return demand(data, rows); },
            app::ModelFile::replaceable, for_training(use, app::view_of(input))) {
    call_.then("columns", [this](engine::Context& context) { begin(context); });
    for (std::size_t restart = 0; restart < recipe_->restarts(); ++restart) add_restart(restart);
    if (!run.output.empty()) call_.then("save", [this](engine::Context& context) { save(context); });
  }

  template <class Kind>
  Trained<Kind> run() {
    Trained<Kind> trained{.components = recipe_->components(),
                          .report = call_.run([this](const Stopped& stopped) { save_at_stop(stopped); })};
    if (!best_) return trained;
    trained.model = std::get<Kind>(std::move(best_->model));
    trained.score = best_->score;
    trained.iterations = best_->iterations;
    trained.converged = best_->converged;
    trained.reseeded = best_->reseeded;
    trained.iteration_seconds = std::move(best_->iteration_seconds);
    trained.shortlist = std::move(best_->shortlist);
    trained.resumed_from_iteration = resumed_from_;
    if (!holdout_) return trained;
    trained.holdout_score = best_record_.score();
    trained.holdout_history = best_record_.history;
    if (patience_ > 0) trained.best_iteration = best_record_.kept;
    return trained;
  }

 private:
  app::Demand demand(const app::Data& data, std::size_t block_rows) const {
    const std::size_t columns = data.catalog().columns();
    const std::size_t components = recipe_->components();
    data.require_front_end(start_provenance_, app::model_name(run_, "the start"));
    if (start_width_ > 0) data.require_width(start_width_, app::model_name(run_, "the start"));
    try {
      recipe_->check(data.catalog());
    } catch (const Error& error) {
      throw Error(fmt::format("{}: {}", data.name(), error.what()));
    }
    engine::Needs needs = recipe_->needs(columns);
    const algorithms::Workload workload = recipe_->workload(columns, block_rows);
    const std::size_t model_bytes = forms::mixture_bytes(workload.covariance, components, columns);
    if (recipe_->restarts() > 1) needs.push_back({"best model so far", model_bytes});
    // The kept model is briefly there twice, and a checkpoint copies it thrice.
    if (patience_ > 0) needs.push_back({"best model on the hold-out", 5 * model_bytes});
    if (shortlist_ && patience_ > 0)
      needs.push_back({"its shortlists' anchor", 5 * anchor_bytes(workload, components)});
    if (shortlist_ && !run_.scratch.empty())
      needs.push_back(engine::BlockNotes::spill_need(data.catalog().rows() / block_rows + 1));
    if (is_short_and_wide(data, block_rows)) {
      const std::size_t most = std::max(workload.components, workload.clusters);
      needs.push_back({"kernels for few rows", algorithms::few_row_bytes(most, columns) +
                                                   algorithms::few_row_bytes(workload.centres, 1)});
    }
    if (plans_output(run_)) needs.push_back(io::model_writing_need(components, columns, workload.covariance));
    if (has_batches(data)) {
      for (engine::Need& need : online()->batch_needs(data.catalog(), block_rows))
        needs.push_back(std::move(need));
    }
    if (may_checkpoint_ && run_.checkpoint.when != CheckpointOptions::When::never) {
      needs.push_back(app::Checkpoints::need(workload, relocate_ && start_width_ == 0));
      if (shortlist_) needs.back().bytes += 3 * anchor_bytes(workload, workload.components);
    }
    return {std::move(needs), workload, true, metric_};
  }

  algorithms::Workspace workspace(engine::Context& context) {
    algorithms::Workspace work = few_row_kernels_
                                     ? algorithms::Workspace{context, call_.dataset(), *few_row_kernels_}
                                     : call_.workspace(context);
    if (checkpoints_) work.journal = checkpoints_->journal();
    if (holdout_) work.holdout = &*holdout_;
    work.shortlists = shortlists_.get();
    return work;
  }

  /// Whether the ordinary kernels would spend most of a mixture's training on packing it.
  bool is_short_and_wide(const app::Data& data, std::size_t block_rows) const {
    const engine::Catalog& catalog = data.catalog();
    return catalog.rows() <= std::min(algorithms::few_rows, block_rows) &&
           catalog.columns() >= algorithms::few_rows &&
           recipe_->workload(catalog.columns(), block_rows).components > 0 && online() == nullptr &&
           !shortlist_;
  }

  /// Null without --batch-rows.
  algorithms::OnlineRecipe* online() const { return dynamic_cast<algorithms::OnlineRecipe*>(recipe_.get()); }
  bool has_batches(const app::Data& data) const {
    return online() != nullptr && online()->has_batches(data.catalog().rows());
  }

  void prepare_batches(engine::Context& context) {
    const app::Data& data = call_.data();
    const bool decodes = data.files() != nullptr && data.files()->needs_decoding();
    online()->bind(workspace(context), {decodes && !run_.scratch.empty(), call_.device().kind() == "gpu"});
    if (!decodes || !run_.scratch.empty() || !has_batches(data)) return;
    const engine::Dataset& rows = call_.dataset();
    if (context.ranks().sum(rows.cacheable_blocks() < rows.my_blocks().size() ? 1 : 0) == 0) return;
    context.warn(
        "batches are short runs of rows, so rows that do not fit in memory are decoded many times over in "
        "each "
        "pass. Give --scratch DIR or more --memory.");
  }

  void prepare_shortlists(engine::Context& context) {
    if (call_.device().kind() != "cpu") {
      provenance_.erase("shortlist");
      return context.note("--shortlist is for CPUs. On a GPU, EM is exact and scores all components.");
    }
    context.note("--shortlist: EM is approximate, and so are its scores. The last pass is exact.");
    context.ranks().together([&] {
      shortlists_ = std::make_unique<engine::BlockNotes>(
          context.budget(), call_.dataset().layout().blocks(),
          run_.scratch.empty() ? nullptr : io::make_scratch_spill(run_.scratch));
    });
  }

  algorithms::HoldoutRecord* record() { return holdout_ ? &holdout_->record : nullptr; }
  algorithms::HoldoutRecord* best_record() { return holdout_ ? &best_record_ : nullptr; }

  void begin(engine::Context& context) {
    if (engine::Dataset* rows = call_.holdout()) holdout_.emplace(algorithms::Holdout{*rows, patience_});
    provenance_.merge(Provenance(call_.data().parts().provenance));
    if (call_.dataset().weighted()) provenance_["row_weights"] = "yes";
    if (const std::string settings = call_.data().front_end(); !settings.empty())
      provenance_[io::front_end_attribute] = settings;
    if (online() != nullptr) prepare_batches(context);
    if (shortlist_) prepare_shortlists(context);
    if (call_.device().kind() == "cpu" &&
        is_short_and_wide(call_.data(), call_.dataset().layout().block_rows()))
      few_row_kernels_ = algorithms::make_few_row_training_kernels(call_.workspace(context).kernels);
    if (context.ranks().sum(may_checkpoint_ && context.ranks().is_root() ? 1 : 0) > 0) {
      checkpoints_.emplace(run_, identity(), iterations_,
                           fmt::format("mixtide {} on {}", version(), call_.processors()),
                           context.ranks().is_root());
      if (checkpoints_->resume(context)) restore(context, checkpoints_->snapshot());
    }
    if (trainer_) return;
    columns_ =
        online() != nullptr ? online()->summarise(workspace(context)) : summarise_columns(workspace(context));
  }

  Provenance identity() {
    const engine::Catalog& catalog = call_.data().catalog();
    Provenance identity = identity_;
    identity.merge(app::identity_of(call_.data().parts()));
    identity["--patience"] = patience_ > 0 ? fmt::to_string(patience_) : "none";
    const std::uint64_t held_out = call_.holdout() != nullptr ? call_.holdout()->weight_summary().hash : 0;
    identity["--row-weights"] =
        call_.dataset().weighted()
            ? fmt::format("weights with hash {:016x}", call_.dataset().weight_summary().hash + 3 * held_out)
            : "none";
    identity["-k"] = fmt::to_string(recipe_->components());
    identity["device"] = call_.device().kind();
    identity["rows"] = fmt::to_string(catalog.rows());
    identity["columns"] = fmt::to_string(catalog.columns());
    identity["rows in a block"] = fmt::to_string(call_.dataset().layout().block_rows());
    identity["the files' names, order, sizes or times"] = fmt::format("{:016x}", call_.data().fingerprint());
    return identity;
  }

  void restore(engine::Context& context, const app::Snapshot& snapshot) {
    resumed_from_ = snapshot.iterations;
    std::string place = "columns";
    if (!snapshot.trainer.empty()) {
      columns_ = snapshot.columns;
      first_restart_ = snapshot.restart;
      trainer_ = recipe_->start(first_restart_, columns_);
      Scored trainer{*trainer_, record()};
      engine::from_bytes(snapshot.trainer, trainer);
      if (!snapshot.best.empty()) {
        Scored best{best_.emplace(), best_record()};
        engine::from_bytes(snapshot.best, best);
      }
      in_resumed_step_ = true;
      place = stage_name(first_restart_, trainer_->phase());
    }
    context.note(
        fmt::format("Resuming from {} in stage {}{}", checkpoints_->name(), place,
                    snapshot.iterations > 0 ? fmt::format(", after iteration {}", snapshot.iterations) : ""));
  }

  void step(engine::Context& context, std::size_t restart) {
    if (checkpoints_ && checkpoints_->saves() && !std::exchange(in_resumed_step_, false)) {
      if (context.ranks().is_root()) {
        app::Snapshot& snapshot = checkpoints_->snapshot();
        if (snapshot.trainer.empty()) snapshot.columns = columns_;
        if (best_ && snapshot.restart != restart) {
          Scored best{*best_, best_record()};
          snapshot.best = engine::to_bytes(best);
        }
        snapshot.restart = restart;
        snapshot.iterations = trainer_->iterations();
        Scored trainer{*trainer_, record()};
        snapshot.trainer = engine::to_bytes(trainer);
      }
      const std::array place{restart, trainer_->phase(), trainer_->iterations()};
      const bool same_iteration = std::exchange(latest_step_, place) == place;
      checkpoints_->begin_step(context, same_iteration && has_batches(call_.data()) &&
                                            trainer_->phase() + 1 == recipe_->phases().size());
    }
    trainer_->step(workspace(context));
  }

  std::string stage_name(std::size_t restart, std::size_t phase) const {
    return recipe_->phases().at(phase) +
           (recipe_->restarts() > 1 ? fmt::format(" (restart {})", restart + 1) : "");
  }

  void add_restart(std::size_t restart) {
    const std::size_t phases = recipe_->phases().size();
    for (std::size_t phase = 0; phase < phases; ++phase) {
      call_.then(stage_name(restart, phase), [this, restart, phase, phases](engine::Context& context) {
        if (restart < first_restart_) return;
        if (!trainer_) trainer_ = recipe_->start(restart, columns_);
        while (trainer_->phase() == phase) step(context, restart);
        if (phase + 1 == phases) keep_if_best(context, restart);
      });
    }
  }

  void keep_if_best(engine::Context& context, std::size_t restart) {
    algorithms::Fit fit = std::exchange(trainer_, nullptr)->take_fit();
    algorithms::HoldoutRecord record =
        holdout_ ? std::exchange(holdout_->record, {}) : algorithms::HoldoutRecord();
    if (holdout_) {  // With patience, the model may be an earlier one.
      fit.iterations = record.seconds.size();
      fit.iteration_seconds = std::move(record.seconds);
    }
    // Without patience the hold-out is only watched, and changes no model.
    const double score = patience_ > 0 ? record.score() : fit.score;
    const bool best = !best_ || recipe_->better(score, patience_ > 0 ? best_record_.score() : best_->score);
    if (recipe_->restarts() > 1) {
      context.note(fmt::format("restart {}/{} ends at {:.10g}{}", restart + 1, recipe_->restarts(), score,
                               best ? ", the best so far" : ""));
    }
    if (best) {
      context.ranks().share(fit.iteration_seconds);
      best_ = std::move(fit);
      best_record_ = std::move(record);
    }
    if (best_) std::visit([&](auto& model) { model.provenance = provenance_; }, best_->model);
  }

  void save_at_stop(const Stopped& stopped) {
    try {
      if (!checkpoints_ || !checkpoints_->save_at_exit()) return;
    } catch (const Error& error) {
      throw Error(fmt::format("{}, and the latest work is not saved: {}", stopped.what(), error.what()));
    }
    throw Stopped(fmt::format("{}. Run the same command again{} to go on from {}.", stopped.what(),
                              run_.checkpoint.fresh ? ", but without --fresh," : "", checkpoints_->name()));
  }

  void save(const engine::Context& context) {
    if (const auto& file = call_.result_file(); file && best_) io::write_model(best_->model, *file);
    if (checkpoints_) checkpoints_->remove(context);
  }

  const RunOptions& run_;
  Provenance provenance_;
  Provenance identity_;
  std::size_t iterations_;
  std::size_t patience_;
  Metric metric_;
  bool relocate_;
  bool shortlist_;
  bool may_checkpoint_;
  std::size_t start_width_;  ///< 0 unless a start is given.
  Provenance start_provenance_;
  std::unique_ptr<algorithms::Recipe> recipe_;
  app::Call call_;
  std::unique_ptr<engine::BlockNotes> shortlists_;
  std::unique_ptr<algorithms::Kernels> few_row_kernels_;
  algorithms::ColumnSummary columns_;
  std::unique_ptr<algorithms::Trainer> trainer_;
  std::optional<algorithms::Fit> best_;
  std::optional<algorithms::Holdout> holdout_;
  algorithms::HoldoutRecord best_record_;

  std::optional<app::Checkpoints> checkpoints_;
  std::optional<std::size_t> resumed_from_;
  std::size_t first_restart_ = 0;
  bool in_resumed_step_ = false;
  std::optional<std::array<std::size_t, 3>> latest_step_;  ///< Its restart, phase and iteration.
};

}  // namespace

Trained<KMeansModel> Session::train_kmeans(const Input& input, KMeansOptions options, const RunOptions& run) {
  return Training({*resources_}, input, std::move(options), run).run<KMeansModel>();
}

Trained<GmmModel> Session::train_gmm(const Input& input, GmmOptions options, const RunOptions& run) {
  return app::train_gmm({*resources_}, input, std::move(options), run);
}

Trained<GmmModel> app::train_gmm(const Caller& caller, const Input& input, GmmOptions options,
                                 const RunOptions& run, const ListUse& use) {
  return Training(caller, input, std::move(options), run, use).run<GmmModel>();
}

}  // namespace mixtide
