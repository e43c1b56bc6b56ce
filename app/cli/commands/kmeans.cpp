#include "../../src/starts.hpp"
#include "../shared_options.hpp"

namespace mixtide::cli {
namespace {

class KMeansCommand : public Command {
 public:
  void declare(Parser& parser, Settings& settings) override {
    declare_training<KMeansOptions, KMeansInit>(parser, options_, settings.run.model_file,
                                                {{"scalable", KMeansInit::scalable},
                                                 {"kmeans++", KMeansInit::plus_plus},
                                                 {"random", KMeansInit::random}},
                                                "Stop when inertia falls by a smaller fraction");
    parser.choice(
        {"metric", "", "cosine clusters the rows' directions", "euclidean, or that of a model in --init"},
        metric_, named_choices<Metric>(forms::metric_names));
    parser.choice({"precision", "", "Has no effect: k-means always gives the double-precision result"},
                  precision_, precisions);
    declare_patience(parser, options_.patience);
    declare_model_output(parser, settings.run);
    declare_input_and_running(parser, settings, RowUse::weighted);
  }

  void check(const Settings& settings) const override {
    require_training_options(settings, options_.components, options_.restarts);
  }

  Figures run(Session& session, Settings& settings) override {
    if (precision_) settings.run.observer->message(Severity::note, "--precision has no effect on k-means");
    if (!settings.run.model_file.empty()) {
      KMeansModel start = app::load_centroids(session, settings.run.model_file);
      options_.init = std::move(start.centroids);
      options_.metric = start.metric;
    }
    options_.metric = metric_.value_or(options_.metric);
    const auto trained = session.train_kmeans({settings.files}, std::move(options_), settings.run);
    return settings.run.dry_run ? plan_figures(trained.report) : training_figures(trained);
  }

 private:
  KMeansOptions options_;
  std::optional<Metric> metric_;
  std::optional<Precision> precision_;
};

}  // namespace

std::unique_ptr<Command> make_kmeans_command() { return std::make_unique<KMeansCommand>(); }

}  // namespace mixtide::cli
