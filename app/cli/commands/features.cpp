#include "../feature_options.hpp"
#include "../shared_options.hpp"

namespace mixtide::cli {
namespace {

class FeaturesCommand : public Command {
 public:
  void declare(Parser& parser, Settings& settings) override {
    parser.section("Output");
    parser.path({"output,o", "DIR", "Write DIR/KEY.h5 for each recording, unless it is up to date"},
                settings.run.output);
    parser.path({"labels-output", "DIR", "Also write whether each frame is speech"}, options_.labels_output);
    declare_front_end(parser, options_);
    declare_input_and_running(parser, settings, RowUse::none);
  }

  Figures run(Session& session, Settings& settings) override {
    const speaker::Features features =
        speaker::extract_features(session, settings.files, options_, settings.run);
    if (settings.run.dry_run) return plan_figures(features.report);
    Figures figures = shape_figures(features.report);
    figures.add("extracted", features.extracted);
    figures.add("reused", features.reused);
    figures.add("audio_seconds", features.audio_seconds);
    figures.add_detail("front_end", features.front_end);
    std::vector<std::string> skipped;
    for (const auto& [path, reason] : features.skipped_recordings) skipped.push_back(path + ": " + reason);
    figures.add_detail("skipped_recordings", skipped);
    add_costs(figures, features.report);
    return figures;
  }

 private:
  speaker::FeatureOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_features_command() { return std::make_unique<FeaturesCommand>(); }

}  // namespace mixtide::cli
