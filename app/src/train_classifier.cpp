#include <fmt/format.h>

#include <algorithm>
#include <typeinfo>

#include <mixtide/algorithms/trainer.hpp>
#include <mixtide/model_forms.hpp>

#include "classifiers.hpp"
#include "label_checkpoints.hpp"
#include "label_rows.hpp"
#include "provenance.hpp"
#include "train.hpp"

namespace mixtide {
namespace {

/// The graph scan -> plan -> mixtures -> hold-out -> save. Each mixture is an ordinary training call.
class ClassifierTraining {
 public:
  ClassifierTraining(app::Resources& resources, const Input& input, const GmmOptions& options,
                     const RunOptions& run)
      : resources_(resources),
        input_(input),
        options_(options),
        run_(run),
        components_(algorithms::make_recipe(options)->components()),
        call_({resources}, run, app::paths_of(input), app::ModelFile::replaceable) {
    const View& view = app::view_of(input);
    if (view.holdout_by == Unit::label)
      throw UsageError(
          "--per-label needs rows of every label, which --holdout-by label takes away; try --stratify");
    then("scan", &ClassifierTraining::scan, true);
    then("plan", &ClassifierTraining::plan, true);
    then("mixtures", &ClassifierTraining::train_all);
    if (view.holdout > 0 && view.score_holdout && view.part != Part::holdout)
      then("hold-out", &ClassifierTraining::measure_holdout);
    if (!run.output.empty()) then("save", &ClassifierTraining::save);
  }

  TrainedClassifier run() {
    Report report = call_.run([this](const Stopped& stopped) {
      if (!checkpoints_ || run_.checkpoint.when == CheckpointOptions::When::never) return;
      const std::string_view cause = stopped.what();  // It may end with advice for one label's checkpoint.
      throw Stopped(fmt::format("{}. Run the same command again{} to go on from {}.",
                                cause.substr(0, cause.find(". Run")),
                                run_.checkpoint.fresh ? ", but without --fresh," : "", checkpoints_->name()));
    });
    result_.report = std::move(report);
    return std::move(result_);
  }

 private:
  void then(std::string name, void (ClassifierTraining::*work)(engine::Context&), bool in_dry_run = false) {
    engine::Stage stage{std::move(name), [=, this](engine::Context& context) {
                          if (in_dry_run || !run_.dry_run) (this->*work)(context);
                        }};
    if (!call_.graph().stages().empty()) stage.after = {call_.graph().stages().size() - 1};
    call_.graph().add(std::move(stage));
  }

  const std::vector<std::string>& names() const { return data_->labels()->names(); }

  void scan(engine::Context& context) {
    data_ = std::make_unique<app::Data>(context, input_, run_,
                                        app::ListUse{.takes_holdout = app::view_of(input_).score_holdout,
                                                     .takes_weights = true,
                                                     .takes_labels = true});
    if (context.ranks().is_root()) app::keep_outputs_off(*data_, run_);
    if (data_->labels() == nullptr) {
      throw Error(fmt::format(
          "{} has no labels. Give --labels FILE, or a CSV list with a column named label, speaker, "
          "subject_id or reference_id.",
          data_->name()));
    }
    if (names().size() < 2) {
      throw Error(fmt::format("{} has only the one label {}, but a classifier needs two or more classes",
                              data_->labels()->origin(), app::quoted_label(names().front())));
    }
  }

  void plan(engine::Context& context) {
    const Covariance form = app::covariance_wanted(options_);
    const std::size_t columns = data_->catalog().columns();
    const bool watches = options_.patience > 0 && data_->parts().holdout;
    const std::uint64_t mixtures = names().size() * forms::mixture_bytes(form, components_, columns);
    engine::Needs needs{
        {"mixtures of all labels", mixtures + names().size() * app::bytes_beside_a_mixture},
        {"labels", data_->labels()->need().bytes + app::LabelIndex::bytes(*data_, Part::train) +
                       (watches ? app::LabelIndex::bytes(*data_, Part::holdout) : 0)}};
    if (!watches) needs.push_back(data_->holdout_need());
    if (!run_.output.empty() || run_.dry_run) needs.push_back({"classifier file", 2 * mixtures});
    context.ranks().together([&] { plan_ = context.budget().plan(needs, 1); });
    index_.emplace(context, *data_, Part::train);
    if (watches) holdout_index_.emplace(context, *data_, Part::holdout);

    std::size_t largest = 0;
    for (std::size_t label = 0; label < names().size(); ++label) {
      require_rows(label);
      if (index_->rows(label) > index_->rows(largest)) largest = label;
    }
    // The largest label shows whether all fit.
    call_.report_plan(context, resources_.runtime().threads());
    Report planned = train(context, largest, {.dry_run = true}).report;
    planned.stages = std::move(call_.report().stages);
    call_.report() = std::move(planned);
    call_.report().weight.reset();
    data_->report_shape(call_.report());
  }

  void require_rows(std::size_t label) const {
    if (index_->rows(label) < components_) {
      throw Error(fmt::format(
          "{}: the label {} has {} to train on, fewer than the {} asked for. Use a smaller -k or more "
          "data, or check how it is spelt.",
          data_->labels()->origin(), app::quoted_label(names()[label]),
          app::counted(index_->rows(label), "row"), app::counted(components_, "component")));
    }
    if (holdout_index_ && holdout_index_->rows(label) == 0) {
      throw Error(fmt::format(
          "--patience needs held-out rows of every label, but there are none of {}. Hold out more.",
          app::quoted_label(names()[label])));
    }
  }

  Trained<GmmModel> train(engine::Context& context, std::size_t label, RunOptions run) const {
    run.model_file = run_.model_file;
    run.scratch = run_.scratch;
    run.checkpoint = {run_.checkpoint.when, run_.checkpoint.seconds};
    const std::unique_ptr<engine::Source> rows = index_->source(label);
    const std::unique_ptr<engine::Source> holdout = holdout_index_ ? holdout_index_->source(label) : nullptr;
    const app::OneLabel one{*data_, *rows, holdout.get()};
    try {
      return app::train_gmm({resources_, &context}, input_, options_, run, {.one_label = &one});
    } catch (const Error& error) {
      if (typeid(error) != typeid(Error)) throw;
      throw Error(fmt::format("label {}: {}", app::quoted_label(names()[label]), error.what()));
    }
  }

  Provenance identity(engine::Context& context) {
    Provenance identity = app::identity_of(options_);
    identity.merge(app::identity_of(data_->parts()));
    identity["command"] = "gmm --per-label";
    identity["-k"] = fmt::to_string(components_);
    identity["--patience"] = options_.patience > 0 ? fmt::to_string(options_.patience) : "none";
    identity["device"] = call_.report().device;
    identity["rows"] = fmt::to_string(data_->catalog().rows());
    identity["the files' names, order, sizes or times"] = fmt::format("{:016x}", data_->fingerprint());
    identity["the labels"] = fmt::format("{:016x}", data_->labels()->hash());
    identity["--row-weights"] = "none";
    if (data_->weights() == nullptr) return identity;
    std::uint64_t hash = engine::Dataset(context, data_->source(), {.cache = false}).weight_summary().hash;
    if (holdout_index_)
      hash += 3 * engine::Dataset(context, *data_->parts().holdout, {.cache = false}).weight_summary().hash;
    identity["--row-weights"] = fmt::format("weights with hash {:016x}", hash);
    return identity;
  }

  void train_all(engine::Context& context) {
    const bool keeps = data_->files() != nullptr && !run_.output.empty() && !io::is_stream(run_.output);
    if (context.ranks().sum(keeps && context.ranks().is_root() ? 1 : 0) > 0)
      checkpoints_.emplace(context, run_, identity(context), options_.iterations);
    Classifier& model = result_.model;
    model.names = names();
    model.provenance = app::provenance_of(options_);
    model.provenance.merge(Provenance(data_->parts().provenance));
    if (data_->weights() != nullptr) model.provenance["row_weights"] = "yes";
    if (!data_->front_end().empty()) model.provenance[io::front_end_attribute] = data_->front_end();
    try {
      for (std::size_t label = 0; label < names().size(); ++label) add(label, fit_of(context, label));
    } catch (const Stopped&) {
      throw;
    } catch (const Error&) {
      if (checkpoints_) checkpoints_->remove_if_early(context);
      throw;
    }
    double total = 0;
    for (const double weight : model.priors) total += weight;
    for (double& prior : model.priors) prior /= total;
    if (data_->weights() != nullptr) call_.report().weight = total;
  }

  app::LabelFit fit_of(engine::Context& context, std::size_t label) {
    const std::string title =
        fmt::format("Label {} of {}, {}", label + 1, names().size(), app::quoted_label(names()[label]));
    if (std::optional<app::LabelFit> done =
            checkpoints_ ? checkpoints_->finished(context, label) : std::nullopt) {
      context.note(fmt::format("{}: from {}", title, checkpoints_->name()));
      ++result_.resumed_labels;
      return std::move(*done);
    }
    context.note(title);
    Trained<GmmModel> trained =
        train(context, label, {.output = checkpoints_ ? checkpoints_->output(label) : ""});
    if (trained.resumed_from_iteration) ++result_.resumed_labels;
    app::LabelFit fit{{std::move(trained.model), trained.score, trained.iterations, trained.converged},
                      trained.report.weight.value_or(static_cast<double>(trained.report.rows))};
    fit.fit.shortlist = std::move(trained.shortlist);
    if (checkpoints_) checkpoints_->keep(context, label, fit);
    return fit;
  }

  void add(std::size_t label, app::LabelFit one) {
    Classifier& model = result_.model;
    model.mixtures.push_back(std::get<GmmModel>(std::move(one.fit.model)));
    model.mixtures.back().provenance = model.provenance;
    model.priors.push_back(one.weight);
    model.rows.push_back(index_->rows(label));
    result_.scores.push_back(one.fit.score);
    result_.iterations.push_back(one.fit.iterations);
    result_.converged.push_back(one.fit.converged);
    if (one.fit.shortlist)
      result_.missed_mass = std::max(result_.missed_mass.value_or(0), one.fit.shortlist->missed_mass.back());
  }

  void measure_holdout(engine::Context& context) {
    const std::optional<engine::View>& holdout = data_->parts().holdout;
    if (!holdout) return;
    engine::Needs needs = app::classifying_needs(result_.model, *data_, call_.report().block_rows,
                                                 options_.precision, context.ranks().size());
    needs.push_back(app::Resources::thread_need());
    engine::Dataset rows(
        context, *holdout,
        {.needs = std::move(needs), .cache = false, .block_rows = call_.report().block_rows});
    result_.holdout = app::classify_rows(context, result_.model, *data_, Part::holdout, rows, {}).measures;
  }

  void save(engine::Context& context) {
    if (const auto& file = call_.result_file()) app::write_classifier(result_.model, *file);
    if (checkpoints_) checkpoints_->remove(context);
  }

  app::Resources& resources_;
  const Input& input_;
  const GmmOptions& options_;
  const RunOptions& run_;
  std::size_t components_;
  app::GraphCall call_;
  std::unique_ptr<app::Data> data_;
  engine::Budget::Plan plan_;
  std::optional<app::LabelIndex> index_;
  std::optional<app::LabelIndex> holdout_index_;  ///< Only with patience.
  std::optional<app::LabelCheckpoints> checkpoints_;
  TrainedClassifier result_;
};

}  // namespace

TrainedClassifier train_classifier(Session& session, const Input& input, const GmmOptions& options,
                                   const RunOptions& run) {
  return ClassifierTraining(app::Resources::of(session), input, options, run).run();
}

}  // namespace mixtide
