#include "../measures.hpp"
#include "../shared_options.hpp"

namespace mixtide::cli {
namespace {

class EvaluateCommand : public Command {
 public:
  void declare(Parser& parser, Settings& settings) override {
    parser.operand("SCORES.csv", dev_);
    parser.section("Evaluation (Bob's score files, or CSV with the columns score and target)");
    parser.path({"eval", "SCORES.csv", "Also measure this file, at the thresholds chosen on the first"},
                eval_);
    declare_costs(parser, options_);
    declare_running(parser, settings);
  }

  Figures run(Session& session, Settings& settings) override {
    const speaker::Evaluation evaluation = speaker::evaluate(session, dev_, eval_, options_, settings.run);
    const Report& report = evaluation.report;
    Figures figures;
    if (settings.run.dry_run) {
      figures.add("ranks", report.ranks);
      figures.add("threads", report.threads);
      figures.add("stages", report.stages);
      figures.add("memory_bytes", Figures::Bytes{report.memory});
      figures.add("reservations", report.reservations);
    } else {
      add_measures(figures, evaluation);
      add_costs(figures, report);
    }
    return figures;
  }

 private:
  std::filesystem::path dev_;
  std::filesystem::path eval_;
  speaker::EvaluateOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_evaluate_command() { return std::make_unique<EvaluateCommand>(); }

}  // namespace mixtide::cli
