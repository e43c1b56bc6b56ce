#include <fmt/format.h>

#include <cmath>
#include <sstream>

#include <mixtide/selection.hpp>

#include "../../src/selection/grid.hpp"
#include "../shared_options.hpp"

namespace mixtide::cli {
namespace {

/// Without the blanks around each.
std::vector<std::string> listed_items(const std::string& text) {
  std::vector<std::string> items;
  std::istringstream parts(text + ",");
  for (std::string item; std::getline(parts >> std::ws, item, ',');)
    items.push_back(item.erase(item.find_last_not_of(' ') + 1));
  return items;
}

/// "2-5,8". Both ends of a range count.
std::vector<std::uint64_t> listed_counts(const std::string& flag, const std::string& text, Bounds bounds) {
  constexpr std::uint64_t longest = 1'000'000;
  std::vector<std::uint64_t> counts;
  for (const std::string& item : listed_items(text)) {
    const std::size_t dash = item.find('-', 1);
    const std::uint64_t first = parse_count(flag, item.substr(0, dash), bounds);
    const std::uint64_t last =
        dash == std::string::npos ? first : parse_count(flag, item.substr(dash + 1), bounds);
    if (last < first || last - first >= longest - counts.size()) {
      throw UsageError(fmt::format("{} takes up to {} numbers and rising ranges, such as 2-5,8, not '{}'",
                                   flag, longest, text));
    }
    for (std::uint64_t i = 0; i <= last - first; ++i) counts.push_back(first + i);
  }
  return counts;
}

class SelectCommand : public Command {
 public:
  void declare(Parser& parser, Settings& settings) override {
    declare_candidates(parser);
    parser.section("Judging");
    parser.choice<std::optional<Criterion>, Criterion>(
        {"criterion", "", "What decides; auc trains one mixture for each label",
         "holdout if any rows are held out, else bic"},
        options_.criterion, named_choices<Criterion>(app::criterion_names));
    parser.count(
        {"folds", "N", "Cross-validate, stratified by any labels", "5 if the criterion lacks a hold-out"},
        options_.folds, {2});
    parser.count({"bootstrap", "N", "Instead, fit N resamples and hold out what each leaves"},
                 options_.bootstrap, {1});
    parser.choice<std::optional<Unit>, Unit>(
        {"resample-by", "", "What those take whole", "sample if there are ten or more, else row"},
        options_.resample_by, {{"row", Unit::row}, {"sample", Unit::sample}, {"label", Unit::label}});
    parser.flag("prune", "Drop the worse half, again and again, as resamples or iterations double",
                options_.prune);

    parser.section("Each fit");
    parser.choice({"init", "", "How to start"}, init_,
                  {{"kmeans", GmmInit::kmeans}, {"split", GmmInit::split}, {"random", GmmInit::random}});
    GmmOptions& fit = options_.fit;
    parser.count({"iterations", "N", "At most this many updates"}, fit.iterations);
    parser.number({"tolerance", "T", "Stop when the mean log-likelihood gains less; 0 runs all iterations"},
                  fit.tolerance);
    parser.count({"kmeans-iterations", "N", "At most this many k-means updates before EM"},
                 fit.kmeans_iterations);
    parser.add({"no-relocate", "", "After seeding, do not move the least useful components to better places"},
               [&fit](const std::string& flag, const std::string& text) {
                 fit.relocate = !parse_switch(flag, text);
               });
    parser.choice({"starved", "", "What becomes of a component without rows"}, fit.starved,
                  {{"reseed", Starved::reseed}, {"keep", Starved::keep}});
    parser.number({"regularization", "V", "Added to each variance"}, fit.regularization);
    parser.choice({"precision", "", "Arithmetic of the kernels; models are always float64"}, fit.precision,
                  precisions);
    declare_patience(parser, fit.patience);

    parser.section("Output");
    parser.path({"output,o", "DIR", "Where to put trials.csv, best.h5 and report.html"}, settings.run.output);
    settings.run.checkpoint.seconds = 5;
    checkpoints_.section("");
    declare_checkpoints(checkpoints_, settings.run.checkpoint);
    parser.add({"checkpoint-every", "TIME|iteration|never",
                "Save to DIR/trials.checkpoint, from which the same command resumes", "5s"},
               [this](const std::string& flag, const std::string& text) {
                 checkpoints_.set("checkpoint-every", flag, text);
               });
    parser.flag("fresh", "Discard a checkpoint and start from the beginning", settings.run.checkpoint.fresh);
    declare_input_and_running(parser, settings);
  }

  void check(const Settings& settings) const override {
    const app::Grid checked(options_, settings.files.view);
    require_output(settings, "the folder for the results");
  }

  bool uses_labels() const override { return true; }

  Figures run(Session& session, Settings& settings) override {
    options_.fit.init = init_;
    const Selection found = select(session, {settings.files}, options_, settings.run);
    Figures figures = settings.run.dry_run ? plan_figures(found.report) : shape_figures(found.report);
    figures.add("candidates", found.candidates.size());
    figures.add("fits", found.fits);
    figures.add("concurrent_fits", found.concurrent_fits);
    figures.add("shared_passes", found.shared_passes);
    if (settings.run.dry_run) return figures;
    figures.add("failed_fits", found.failed_fits);
    if (found.resumed_fits) figures.add("resumed_fits", *found.resumed_fits);
    add_best(figures, found);
    figures.add("trials", (settings.run.output / "trials.csv").string());
    figures.add("model", (settings.run.output / "best.h5").string());
    figures.add("report", (settings.run.output / "report.html").string());
    add_costs(figures, found.report);
    return figures;
  }

 private:
  void declare_candidates(Parser& parser) {
    parser.section("Candidates (every combination of these lists)");
    parser.add({"components,k", "LIST", "Numbers of components, such as 8,16,32 or 2-10"},
               [this](const std::string& flag, const std::string& text) {
                 const std::vector<std::uint64_t> counts = listed_counts(flag, text, {1, limits::components});
                 options_.components.assign(counts.begin(), counts.end());
               });
    parser.add({"covariance", "LIST", "Some of diag, full, tied and spherical", "diag"},
               [this](const std::string& flag, const std::string& text) {
                 const std::vector<std::string> names(forms::covariance_names.begin(),
                                                      forms::covariance_names.end());
                 options_.covariances.clear();
                 for (const std::string& item : listed_items(text))
                   options_.covariances.push_back(static_cast<Covariance>(parse_word(flag, item, names)));
               });
    parser.add({"variance-floor", "LIST", "Smallest variances; the word default may be among them",
                "1e-6 of each column's"},
               [this](const std::string& flag, const std::string& text) {
                 options_.variance_floors.clear();
                 for (const std::string& item : listed_items(text)) {
                   options_.variance_floors.emplace_back();
                   if (lower_case(item) != "default")
                     options_.variance_floors.back() = parse_number(flag, item);
                 }
               });
    parser.add({"seed", "LIST", "Seeds to start each from, such as 0-9; its best start counts", "0"},
               [this](const std::string& flag, const std::string& text) {
                 options_.seeds = listed_counts(flag, text, {});
               });
    parser.count({"restarts", "N", "Starts from each seed"}, options_.fit.restarts, {1, limits::restarts});
  }

  static void add_best(Figures& figures, const Selection& found) {
    const Candidate& best = found.candidates[found.best];
    figures.add("components", best.components);
    figures.add("covariance", forms::name_of(best.covariance));
    if (best.variance_floor) figures.add("variance_floor", *best.variance_floor);
    figures.add("criterion", std::string(app::criterion_names.at(static_cast<std::size_t>(found.criterion))));
    figures.add("score", best.score);
    if (!std::isnan(best.low)) figures.add("interval", std::vector{best.low, best.high});
    const auto* mixture = std::get_if<GmmModel>(&found.model);
    if (mixture != nullptr) add_score(figures, *mixture, found.log_likelihood, found.report);
    if (found.holdout_score)
      figures.add(mixture != nullptr ? "holdout_log_likelihood" : "holdout_auc", *found.holdout_score);
  }

  SelectOptions options_;
  GmmInit init_ = GmmInit::kmeans;
  Parser checkpoints_;  ///< Parses as for other commands, whose help differs.
};

}  // namespace

std::unique_ptr<Command> make_select_command() { return std::make_unique<SelectCommand>(); }

}  // namespace mixtide::cli
