#include "../speaker_options.hpp"

namespace mixtide::cli {
namespace {

class StatsCommand : public Command {
 public:
  void declare(Parser& parser, Settings& settings) override {
    parser.operand("MODEL", settings.run.model_file);
    parser.section("Statistics");
    parser.path({"output,o", "OUT.h5", "Where to write each sample's statistics"}, settings.run.output);
    declare_ubm_precision(parser, options_.precision);
    declare_input_and_running(parser, settings);
  }

  void check(const Settings& settings) const override {
    require_output(settings, "the file for the statistics");
  }

  Figures run(Session& session, Settings& settings) override {
    const GmmModel ubm = load_ubm(session, settings.run);
    const Prediction result =
        speaker::collect_statistics(session, ubm, settings.files, options_, settings.run);
    if (settings.run.dry_run) return plan_figures(result.report);
    Figures figures = shape_figures(result.report);
    figures.add("components", ubm.means.rows);
    figures.add("log_likelihood", result.score);
    add_costs(figures, result.report);
    return figures;
  }

 private:
  speaker::StatisticsOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_stats_command() { return std::make_unique<StatsCommand>(); }

}  // namespace mixtide::cli
