#include "../speaker_options.hpp"

namespace mixtide::cli {
namespace {

class ScoreCommand : public Command {
 public:
  void declare(Parser& parser, Settings& settings) override {
    parser.operand("UBM", settings.run.model_file);
    parser.operand("SPEAKERS.h5", speakers_);
    parser.section("Scoring");
    parser.path({"output,o", "SCORES.csv", "Where to write the scores, in Bob's form"}, settings.run.output);
    parser.path({"trials", "FILE", "Pairs of model and probe", "all pairs"}, options_.trials);
    parser.path({"best-match", "FILE.csv", "Where to write each probe's best model"}, options_.best_match);
    parser.path({"z-cohort", "INPUT", "Probes of other speakers, found and read as INPUT is"}, z_cohort_);
    parser.path({"t-cohort", "COHORT.h5", "Models of other speakers, from enroll"}, options_.t_cohort);
    declare_scoring(parser, options_.rule);
    declare_input_and_running(parser, settings);
  }

  void check(const Settings& settings) const override {
    if (options_.best_match.empty()) require_output(settings, "the file for the scores, or --best-match");
  }

  Figures run(Session& session, Settings& settings) override {
    if (!z_cohort_.empty()) {
      options_.z_cohort = settings.files;
      options_.z_cohort.paths = {z_cohort_};
      options_.z_cohort.view = {.columns = settings.files.view.columns};
    }
    const GmmModel ubm = load_ubm(session, settings.run);
    const speaker::Scoring result =
        speaker::score(session, ubm, speakers_, settings.files, options_, settings.run);
    if (settings.run.dry_run) return plan_figures(result.report);
    Figures figures = shape_figures(result.report);
    add_scoring(figures, result);
    figures.add_detail("failed", result.failed);
    add_costs(figures, result.report);
    return figures;
  }

 private:
  std::filesystem::path speakers_;
  std::filesystem::path z_cohort_;
  speaker::ScoreOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_score_command() { return std::make_unique<ScoreCommand>(); }

}  // namespace mixtide::cli
