#include "../../src/resources.hpp"
#include "../measures.hpp"
#include "../recipe.hpp"
#include "../speaker_options.hpp"

namespace mixtide::cli {
namespace {

class RunCommand : public Command {
 public:
  void declare(Parser& parser, Settings& settings) override {
    parser.section("Experiment");
    parser.text({"recipe", "NAME|FILE.toml", RecipeLayers::built_in_names() + ", or a file of changes to it",
                 recipe_name_},
                recipe_name_);
    parser.add({.name = "set",
                .value = "KEY=VALUE",
                .help = "Change one key of the recipe, such as ubm.components=512; may be repeated",
                .repeats = true},
               [this](const std::string& /*flag*/, const std::string& text) { changes_.push_back(text); });
    parser.add({"precision", "single|double", "Arithmetic of all stages", "single"},
               [this](const std::string& /*flag*/, const std::string& text) { precision_ = text; });
    parser.path({"output,o", "DIR", "Where to put features, models, scores and the report"},
                settings.run.output);
    declare_checkpoints(parser, settings.run.checkpoint);
    parser.section("Input");
    parser.path({"protocol", "DIR", "Bob's lists, or train.csv, enroll.csv and probe.csv"}, corpus_.protocol);
    parser.path({"audio", "ROOT", "A listed recording is ROOT/path + EXT"}, corpus_.audio);
    parser.path({"features", "ROOT", "Instead, a listed file's features are ROOT/key + EXT"},
                corpus_.features);
    parser.text(
        {"extension", "EXT", "Appended to every listed path", ".h5 for features, where it is missing"},
        corpus_.extension);
    parser.text({"dataset", "NAME", "The array inside each feature file", "the only one, 'array' or 'data'"},
                corpus_.dataset);
    declare_on_error(parser, corpus_.on_error);
    declare_running(parser, settings);
  }

  void check(const Settings& settings) const override {
    require_output(settings, "the folder for the results");
    std::filesystem::path start;
    with_changes(RecipeLayers()).recipe(start);
  }

  Figures run(Session& session, Settings& settings) override {
    speaker::Recipe recipe;
    app::Resources::of(session).new_communicator().together([&] {
      RecipeLayers layers;
      layers.load(recipe_name_);
      recipe = with_changes(std::move(layers)).recipe(settings.run.model_file);
    });
    load_mixture_start(session, settings.run.model_file, recipe.ubm);
    const speaker::Experiment result = speaker::run_experiment(session, corpus_, recipe, settings.run);
    if (settings.run.dry_run) return plan_figures(result.report);
    Figures figures = shape_figures(result.report);
    if (!corpus_.audio.empty()) {
      figures.add("extracted_files", result.extracted_files);
      figures.add("reused_files", result.reused_files);
    }
    figures.add_detail("reused_stages", result.reused_stages);
    add_scoring(figures, result.dev);
    if (result.dev.unlabelled == 0) add_measures(figures, result.evaluation);
    figures.add("scores", (settings.run.output / "scores-dev.csv").string());
    figures.add("report", (settings.run.output / "report.html").string());
    add_costs(figures, result.report);
    return figures;
  }

 private:
  RecipeLayers with_changes(RecipeLayers layers) const {
    for (const char* table : {"ubm", "enroll", "score"}) {
      if (!precision_.empty()) layers.set(table + (".precision=" + precision_), "--precision");
    }
    for (const std::string& change : changes_) layers.set(change, "--set");
    return layers;
  }

  std::string recipe_name_ = "gmm-default";
  std::vector<std::string> changes_;
  std::string precision_;
  speaker::Corpus corpus_;
};

}  // namespace

std::unique_ptr<Command> make_run_command() { return std::make_unique<RunCommand>(); }

}  // namespace mixtide::cli
