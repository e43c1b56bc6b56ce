#include "../shared_options.hpp"

namespace mixtide::cli {
namespace {

class SampleCommand : public Command {
 public:
  void declare(Parser& parser, Settings& settings) override {
    parser.operand("MODEL", settings.run.model_file);
    parser.section("Sampling");
    parser.count({"rows,n", "N", "How many rows to draw"}, options_.rows, {1, limits::rows});
    parser.path({"output,o", "OUT.h5", "Where to write the rows and their components"}, settings.run.output);
    parser.count({"seed", "N", "For all random choices"}, options_.seed);
    parser.choice({"dtype", "", "How values are stored"}, options_.type,
                  {{"float32", ValueType::float32}, {"float64", ValueType::float64}});
    declare_running(parser, settings);
  }

  void check(const Settings& settings) const override {
    if (options_.rows == 0) throw UsageError("-n is missing: give the number of rows to draw");
    require_output(settings, "the file for the rows");
  }

  Figures run(Session& session, Settings& settings) override {
    const Model model = session.load_model(settings.run.model_file);
    const auto* mixture = std::get_if<GmmModel>(&model);
    if (mixture == nullptr) {
      throw Error(settings.run.model_file.string() +
                  " is k-means, which has no spread to draw from; `mixtide gmm` trains a mixture");
    }
    const Report report = session.sample(*mixture, options_, settings.run);
    if (settings.run.dry_run) return plan_figures(report);
    Figures figures;
    figures.add("rows", report.rows);
    figures.add("columns", report.columns);
    figures.add("components", mixture->means.rows);
    figures.add("output", settings.run.output.string());
    add_costs(figures, report);
    return figures;
  }

 private:
  SampleOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_sample_command() { return std::make_unique<SampleCommand>(); }

}  // namespace mixtide::cli
