#include <array>
#include <sstream>

#include "../shared_options.hpp"

namespace mixtide::cli {
namespace {

Update parse_update(const std::string& flag, const std::string& text) {
  Update update{.means = false, .variances = false, .weights = false};
  const std::array parts{&update.means, &update.variances, &update.weights};
  std::istringstream words(text + ",");
  for (std::string word; std::getline(words >> std::ws, word, ',');) {
    *parts.at(parse_word(flag, word, {"means", "variances", "weights"})) = true;
  }
  return update;
}

class GmmCommand : public Command {
 public:
  void declare(Parser& parser, Settings& settings) override {
    declare_training<GmmOptions, GmmInit>(parser, settings, options_,
                                          {{"kmeans", GmmInit::kmeans}, {"random", GmmInit::random}},
                                          "Stop when the mean log-likelihood gains less");
    parser.count({"kmeans-iterations", "N", "At most this many k-means updates before EM"},
                 options_.kmeans_iterations);
    parser.add({"covariance", "diag", "The form of the covariances", "diag"},
               [](const std::string& flag, const std::string& text) { parse_word(flag, text, {"diag"}); });
    parser.add({"variance-floor", "V", "The smallest variance", "1e-6 of each column's"},
               [this](const std::string& flag, const std::string& text) {
                 options_.variance_floor = parse_number(flag, text);
               });
    parser.number({"regularization", "V", "Added to each variance"}, options_.regularization);
    parser.add({"update", "LIST", "Which parameters EM changes", "means,variances,weights"},
               [this](const std::string& flag, const std::string& text) {
                 options_.update = parse_update(flag, text);
               });
    parser.choice({"precision", "", "Arithmetic of the kernels; models are always float64"},
                  options_.precision, precisions);
    declare_input_and_running(parser, settings);
  }

  void check(const Settings& settings) const override {
    require_training_options(settings, options_.components, options_.restarts);
  }

  Figures run(Session& session, Settings& settings) override {
    if (!settings.run.model_file.empty()) {
      std::visit([&](auto start) { options_.init = std::move(start); },
                 session.load_start(settings.run.model_file));
    }
    const auto trained = session.train_gmm({settings.files}, std::move(options_), settings.run);
    return settings.run.dry_run ? plan_figures(trained.report) : training_figures(trained);
  }

 private:
  GmmOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_gmm_command() { return std::make_unique<GmmCommand>(); }

}  // namespace mixtide::cli
