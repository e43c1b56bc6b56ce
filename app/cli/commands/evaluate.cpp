#include "../class_figures.hpp"
#include "../measures.hpp"
#include "../shared_options.hpp"

namespace mixtide::cli {
namespace {

Figures evaluation_plan(const Report& report) {
  Figures figures;
  figures.add("ranks", report.ranks);
  figures.add("threads", report.threads);
  figures.add("stages", report.stages);
  figures.add("memory_bytes", Figures::Bytes{report.memory});
  figures.add("reservations", report.reservations);
  return figures;
}

Figures estimate_figures(const speaker::Estimate& estimate) {
  Figures figures;
  figures.add("targets", estimate.targets);
  figures.add("non_targets", estimate.non_targets);
  figures.add("failed", estimate.failed);
  add_bounded(figures, "eer", estimate.eer, estimate.eer_error);
  add_bounded(figures, "auc", estimate.auc, estimate.auc_error);
  figures.add("cllr", estimate.cllr);
  add_costs(figures, estimate.report);
  return figures;
}

class EvaluateCommand : public Command {
 public:
  void declare(Parser& parser, Settings& settings) override {
    parser.operand("SCORES.csv", dev_);
    parser.section("Evaluation (Bob's score files, or CSV with the columns score and target)");
    parser.path({"eval", "SCORES.csv", "Also measure this file, at the thresholds chosen on the first"},
                eval_);
    parser.flag("one-pass", "Read the file once: EER and AUC within stated bounds, and no thresholds",
                one_pass_);
    declare_costs(parser, options_);
    declare_running(parser, settings);
  }

  void check(const Settings& /*settings*/) const override {
    if (one_pass_ && !eval_.empty())
      throw UsageError("--eval needs thresholds, which --one-pass does not find");
  }

  Figures run(Session& session, Settings& settings) override {
    if (one_pass_) {
      const speaker::Estimate estimate = speaker::estimate(session, dev_, settings.run);
      return settings.run.dry_run ? evaluation_plan(estimate.report) : estimate_figures(estimate);
    }
    const speaker::Evaluation evaluation = speaker::evaluate(session, dev_, eval_, options_, settings.run);
    if (settings.run.dry_run) return evaluation_plan(evaluation.report);
    Figures figures;
    add_measures(figures, evaluation);
    add_costs(figures, evaluation.report);
    return figures;
  }

 private:
  std::filesystem::path dev_;
  std::filesystem::path eval_;
  speaker::EvaluateOptions options_;
  bool one_pass_ = false;
};

}  // namespace

std::unique_ptr<Command> make_evaluate_command() { return std::make_unique<EvaluateCommand>(); }

}  // namespace mixtide::cli
