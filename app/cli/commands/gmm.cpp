#include <algorithm>

#include <mixtide/classification.hpp>

#include "../class_figures.hpp"
#include "../shared_options.hpp"

namespace mixtide::cli {
namespace {

Figures classifier_figures(const TrainedClassifier& trained) {
  Figures figures = shape_figures(trained.report);
  add_classifier(figures, trained.model);
  add_by_label(figures, "label_rows", trained.model.rows);
  figures.add("iterations", *std::max_element(trained.iterations.begin(), trained.iterations.end()));
  if (trained.resumed_labels > 0) figures.add("resumed_labels", trained.resumed_labels);
  figures.add("converged", std::count(trained.converged.begin(), trained.converged.end(), false) == 0);
  add_by_label(figures, "label_log_likelihoods", trained.scores);
  if (trained.missed_mass) {
    figures.add("approximate", true);
    figures.add("missed_mass", *trained.missed_mass);
  }
  if (trained.holdout) add_class_measures(figures, "holdout_", *trained.holdout, trained.model.names.size());
  add_costs(figures, trained.report);
  return figures;
}

class GmmCommand : public Command {
 public:
  void declare(Parser& parser, Settings& settings) override {
    declare_mixture(parser, options_, settings.run.model_file);
    declare_patience(parser, options_.patience);
    parser.flag("per-label", "Train a classifier: one mixture for each label", per_label_);
    declare_model_output(parser, settings.run);
    declare_input_and_running(parser, settings, RowUse::weighted);
  }

  void check(const Settings& settings) const override {
    require_training_options(settings, options_.components, options_.restarts);
    if (!per_label_ && has_idle_labels(settings.files))
      throw UsageError("--labels would be ignored; add --per-label to train a classifier");
  }

  bool uses_labels() const override { return true; }

  Figures run(Session& session, Settings& settings) override {
    load_mixture_start(session, settings.run.model_file, options_);
    if (per_label_) {
      const TrainedClassifier trained = train_classifier(session, {settings.files}, options_, settings.run);
      return settings.run.dry_run ? plan_figures(trained.report) : classifier_figures(trained);
    }
    const auto trained = session.train_gmm({settings.files}, std::move(options_), settings.run);
    return settings.run.dry_run ? plan_figures(trained.report) : training_figures(trained);
  }

 private:
  GmmOptions options_;
  bool per_label_ = false;
};

}  // namespace

std::unique_ptr<Command> make_gmm_command() { return std::make_unique<GmmCommand>(); }

}  // namespace mixtide::cli
