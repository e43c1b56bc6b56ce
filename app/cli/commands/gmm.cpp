#include "../shared_options.hpp"

namespace mixtide::cli {
namespace {

class GmmCommand : public Command {
 public:
  void declare(Parser& parser, Settings& settings) override {
    declare_mixture(parser, options_, settings.run.model_file);
    declare_patience(parser, options_.patience);
    declare_model_output(parser, settings.run);
    declare_input_and_running(parser, settings, RowUse::weighted);
  }

  void check(const Settings& settings) const override {
    require_training_options(settings, options_.components, options_.restarts);
  }

  Figures run(Session& session, Settings& settings) override {
    load_mixture_start(session, settings.run.model_file, options_);
    const auto trained = session.train_gmm({settings.files}, std::move(options_), settings.run);
    return settings.run.dry_run ? plan_figures(trained.report) : training_figures(trained);
  }

 private:
  GmmOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_gmm_command() { return std::make_unique<GmmCommand>(); }

}  // namespace mixtide::cli
