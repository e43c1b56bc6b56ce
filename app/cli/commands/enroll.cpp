#include "../speaker_options.hpp"

namespace mixtide::cli {
namespace {

class EnrollCommand : public Command {
 public:
  void declare(Parser& parser, Settings& settings) override {
    parser.operand("UBM", settings.run.model_file);
    parser.section("Enrolment");
    parser.path({"output,o", "SPEAKERS.h5", "Where to write the models"}, settings.run.output);
    declare_enrolment(parser, options_);
    declare_input_and_running(parser, settings);
  }

  void check(const Settings& settings) const override {
    require_output(settings, "the file for the speakers");
  }

  Figures run(Session& session, Settings& settings) override {
    const GmmModel ubm = load_ubm(session, settings.run);
    const speaker::Enrolment result = speaker::enroll(session, ubm, settings.files, options_, settings.run);
    if (settings.run.dry_run) return plan_figures(result.report);
    Figures figures = shape_figures(result.report);
    figures.add("components", ubm.means.rows);
    figures.add("models", result.models);
    figures.add_detail("empty_models", result.empty_models);
    add_costs(figures, result.report);
    return figures;
  }

 private:
  speaker::EnrollOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_enroll_command() { return std::make_unique<EnrollCommand>(); }

}  // namespace mixtide::cli
