#include "../shared_options.hpp"

namespace mixtide::cli {
namespace {

class PredictCommand : public Command {
 public:
  void declare(Parser& parser, Settings& settings) override {
    parser.operand("MODEL", settings.run.model_file);
    parser.section("Prediction");
    parser.path({"output,o", "OUT.h5", "Write each row's component and score", "only print the score"},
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

  Figures run(Session& session, Settings& settings) override {
    const Model model = session.load_model(settings.run.model_file);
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
  PredictOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_predict_command() { return std::make_unique<PredictCommand>(); }

}  // namespace mixtide::cli
