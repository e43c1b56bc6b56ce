#include <fmt/format.h>

#include <utility>

#include <mixtide/algorithms/trainer.hpp>
#include <mixtide/io/model_file.hpp>

#include "call.hpp"
#include "provenance.hpp"

namespace mixtide {
namespace {

struct StartWidth {
  std::size_t operator()(const Matrix& centroids) const { return centroids.columns; }
  std::size_t operator()(const GmmModel& mixture) const { return mixture.means.columns; }
  template <class Method>
  std::size_t operator()(Method /*method*/) const {
    return 0;
  }
};

/// The graph scan -> plan -> columns -> each phase of each restart -> save.
class Training {
 public:
  template <class Options>
  Training(app::Resources& resources, const Input& input, Options options, const RunOptions& run)
      : run_(run),
        provenance_(app::provenance_of(options)),
        start_width_(std::visit(StartWidth(), options.init)),
        recipe_(algorithms::make_recipe(std::move(options))),
        call_(
            resources, input, run,
            [this](const app::Data& data, std::size_t rows) { return demand(data, rows); },
            app::ModelFile::replaceable) {
    if (recipe_->restarts() > limits::restarts) {
      throw UsageError(
          fmt::format("--restarts is {}, beyond the limit of {}", recipe_->restarts(), limits::restarts));
    }
    call_.then("columns",
               [this](engine::Context& context) { columns_ = summarise_columns(call_.workspace(context)); });
    for (std::size_t restart = 0; restart < recipe_->restarts(); ++restart) add_restart(restart);
    if (!run.output.empty()) call_.then("save", [this](engine::Context&) { save(); });
  }

  template <class Kind>
  Trained<Kind> run() {
    Trained<Kind> trained{.components = recipe_->components(), .report = call_.run()};
    if (!best_) return trained;
    trained.model = std::get<Kind>(std::move(best_->model));
    trained.score = best_->score;
    trained.iterations = best_->iterations;
    trained.converged = best_->converged;
    trained.reseeded = best_->reseeded;
    trained.iteration_seconds = std::move(best_->iteration_seconds);
    return trained;
  }

 private:
  app::Demand demand(const app::Data& data, std::size_t block_rows) const {
    const std::size_t columns = data.catalog().columns();
    const std::size_t components = recipe_->components();
    if (start_width_ > 0) data.require_width(start_width_, app::model_name(run_, "the start"));
    try {
      recipe_->check(data.catalog());
    } catch (const Error& error) {
      throw Error(fmt::format("{}: {}", data.name(), error.what()));
    }
    engine::Needs needs = recipe_->needs(columns);
    if (recipe_->restarts() > 1)
      needs.push_back({"best model so far", components * (2 * columns + 1) * sizeof(double)});
    if (!run_.output.empty()) needs.push_back(io::model_writing_need(components, columns));
    return {std::move(needs), recipe_->workload(columns, block_rows), true};
  }

  void add_restart(std::size_t restart) {
    const std::vector<std::string> phases = recipe_->phases();
    const std::string suffix = recipe_->restarts() > 1 ? fmt::format(" (restart {})", restart + 1) : "";
    for (std::size_t phase = 0; phase < phases.size(); ++phase) {
      call_.then(phases[phase] + suffix,
                 [this, restart, phase, last = phases.size() - 1](engine::Context& context) {
                   if (phase == 0) trainer_ = recipe_->start(restart, columns_);
                   while (trainer_->phase() == phase) trainer_->step(call_.workspace(context));
                   if (phase == last) keep_if_best(context, restart);
                 });
    }
  }

  void keep_if_best(engine::Context& context, std::size_t restart) {
    algorithms::Fit fit = std::exchange(trainer_, nullptr)->take_fit();
    const bool best = !best_ || recipe_->better(fit, *best_);
    if (recipe_->restarts() > 1) {
      context.note(fmt::format("restart {}/{} ends at {:.10g}{}", restart + 1, recipe_->restarts(), fit.score,
                               best ? ", the best so far" : ""));
    }
    if (!best) return;
    std::visit([&](auto& model) { model.provenance = provenance_; }, fit.model);
    context.ranks().share(fit.iteration_seconds);
    best_ = std::move(fit);
  }

  void save() {
    if (const auto& file = call_.result_file(); file && best_) io::write_model(best_->model, *file);
  }

  const RunOptions& run_;
  Provenance provenance_;
  std::size_t start_width_;  ///< 0 unless a start is given.
  std::unique_ptr<algorithms::Recipe> recipe_;
  app::Call call_;
  algorithms::ColumnSummary columns_;
  std::unique_ptr<algorithms::Trainer> trainer_;
  std::optional<algorithms::Fit> best_;
};

}  // namespace

Trained<KMeansModel> Session::train_kmeans(const Input& input, KMeansOptions options, const RunOptions& run) {
  return Training(*resources_, input, std::move(options), run).run<KMeansModel>();
}

Trained<GmmModel> Session::train_gmm(const Input& input, GmmOptions options, const RunOptions& run) {
  return Training(*resources_, input, std::move(options), run).run<GmmModel>();
}

}  // namespace mixtide
