#include "../../src/classifiers.hpp"
#include "../class_figures.hpp"
#include "../shared_options.hpp"

namespace mixtide::cli {
namespace {

class PredictCommand : public Command {
 public:
  void declare(Parser& parser, Settings& settings) override {
    parser.operand("MODEL", settings.run.model_file);
    parser.section("Prediction");
    parser.path(
        {"output,o", "OUT.h5", "Write each row's component, or label, and score", "only print the score"},
        settings.run.output);
    parser.count({"posteriors", "N", "Also write each row's best N posteriors"}, options_.posteriors,
                 {0, limits::components});
    parser.choice({"precision", "", "Arithmetic for a mixture", "as it was trained"}, options_.precision,
                  precisions);
    declare_input_and_running(parser, settings, RowUse::weighted);
  }

  void check(const Settings& settings) const override {
    if (options_.posteriors > 0 && settings.run.output.empty()) {
      throw UsageError("--posteriors needs -o, a file to write them to");
    }
  }

  bool uses_labels() const override { return true; }

  Figures run(Session& session, Settings& settings) override {
    if (app::holds_classifier(session, settings.run.model_file)) return run_classifier(session, settings);
    const Model model = session.load_model(settings.run.model_file);
    if (has_idle_labels(settings.files))
      throw UsageError(
          "--labels would be ignored, since the model is no classifier; `gmm --per-label` makes one");
    const Prediction prediction = session.predict(model, {settings.files}, options_, settings.run);
    if (settings.run.dry_run) return plan_figures(prediction.report);
    Figures figures = shape_figures(prediction.report);
    figures.add("components", centres(model).rows);
    std::visit([&](const auto& kind) { add_score(figures, kind, prediction.score, prediction.report); },
               model);
    add_costs(figures, prediction.report);
    return figures;
  }

 private:
  Figures run_classifier(Session& session, const Settings& settings) const {
    if (options_.posteriors > 0)
      throw UsageError(
          "--posteriors is for one mixture; for a classifier, -o writes each label's probability");
    const Classifier model = load_classifier(session, settings.run.model_file);
    const Classification found =
        classify(session, model, {settings.files}, {options_.precision}, settings.run);
    if (settings.run.dry_run) return plan_figures(found.report);
    Figures figures = shape_figures(found.report);
    add_classifier(figures, model);
    figures.add("log_likelihood", found.log_likelihood);
    if (found.unknown_rows > 0) figures.add("unknown_rows", found.unknown_rows);
    if (found.measures) add_class_measures(figures, "", *found.measures, model.names.size());
    add_costs(figures, found.report);
    return figures;
  }

  PredictOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_predict_command() { return std::make_unique<PredictCommand>(); }

}  // namespace mixtide::cli
