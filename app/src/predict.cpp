#include <fmt/format.h>

#include <mixtide/algorithms/cosine.hpp>
#include <mixtide/algorithms/trainer.hpp>
#include <mixtide/io/prediction_file.hpp>
#include <mixtide/io/stack_file.hpp>
#include <mixtide/model_forms.hpp>

#include "call.hpp"
#include "provenance.hpp"
#include "singular.hpp"

namespace mixtide {
namespace {

void check_posteriors(const Model& model, const PredictOptions& options, const RunOptions& run) {
  if (options.posteriors == 0) return;
  const std::string name = app::model_name(run, "the model");
  if (run.output.empty()) throw UsageError("--posteriors needs -o, a file to write them to");
  if (!std::holds_alternative<GmmModel>(model)) {
    throw UsageError(fmt::format("--posteriors needs a mixture, but {} is k-means", name));
  }
  if (options.posteriors > centres(model).rows) {
    throw UsageError(fmt::format("--posteriors is {}, but {} has only {} components", options.posteriors,
                                 name, centres(model).rows));
  }
}

algorithms::Workload workload_of(const Model& model, const PredictOptions& options, std::size_t block_rows) {
  algorithms::Workload workload{.columns = centres(model).columns, .block_rows = block_rows};
  if (const auto* mixture = std::get_if<GmmModel>(&model)) {
    workload.components = mixture->means.rows;
    workload.covariance = mixture->covariance;
    workload.posteriors = options.posteriors;
    workload.precision = options.precision.value_or(app::training_precision(*mixture));
  } else {
    workload.centres = centres(model).rows;
  }
  return workload;
}

/// For a cosine model, a copy whose centroids are sure to have unit length.
std::optional<Model> on_unit_sphere(const Model& model, const std::string& name) {
  const auto* clusters = std::get_if<KMeansModel>(&model);
  if (clusters == nullptr || clusters->metric != Metric::cosine) return std::nullopt;
  KMeansModel unit{clusters->centroids};
  algorithms::make_directions(unit.centroids, name);
  return unit;
}

std::uint64_t bytes_of_model(const Model& model) {
  const Matrix& means = centres(model);
  const auto* mixture = std::get_if<GmmModel>(&model);
  return mixture != nullptr ? forms::mixture_bytes(mixture->covariance, means.rows, means.columns)
                            : means.values.size() * sizeof(double);
}

/// The inertia or the mean log-likelihood. Each row's result goes to `sink`, if there is one.
double score_rows(const algorithms::Workspace& work, const Model& model, std::size_t posteriors,
                  const algorithms::RowSink& sink) {
  using algorithms::Moments;
  const auto total = [&](const std::unique_ptr<engine::SumKernel>& kernel) {
    return engine::reduce_blocks(work.context, work.data, {"predict"}, *kernel)[algorithms::SumLayout::score];
  };
  algorithms::Kernels& kernels = work.kernels;
  if (const auto* mixture = std::get_if<GmmModel>(&model)) {
    return total(sink ? kernels.mixture_scores(*mixture, posteriors, sink)
                      : kernels.mixture_sums(*mixture, Moments::none, {})) /
           work.data.weight();
  }
  return total(sink ? kernels.nearest(centres(model), sink)
                    : kernels.cluster_sums(centres(model), Moments::none));
}

/// Null if nobody listens.
algorithms::RowSink listener_of(const PredictOptions& options) {
  if (!options.on_rows) return nullptr;
  return [&](const algorithms::RowScores& rows) {
    options.on_rows({rows.first_row, rows.assignments, rows.scores});
  };
}

double write_rows(const algorithms::Workspace& work, const Model& model, const io::PredictionSpec& spec,
                  const algorithms::RowSink& listener) {
  double score = 0;
  io::write_predictions(work.context, work.data.source(), spec, [&](const io::PredictionSink& sink) {
    score = score_rows(work, model, spec.posteriors, [&](const algorithms::RowScores& rows) {
      sink({rows.first_row, rows.assignments, rows.scores, rows.posteriors, rows.posterior_components});
      if (listener) listener(rows);
    });
  });
  return score;
}

}  // namespace

Prediction Session::predict(const Model& model, const Input& input, const PredictOptions& options,
                            const RunOptions& run) {
  const std::string name = app::model_name(run, "the model");
  algorithms::check_model(model, name);
  check_posteriors(model, options, run);
  const bool writes = !run.output.empty();
  const bool mixture = std::holds_alternative<GmmModel>(model);
  const std::optional<Model> cosine = on_unit_sphere(model, name);
  const Model& scorer = cosine ? *cosine : model;

  const auto demand = [&](const app::Data& data, std::size_t block_rows) {
    std::visit([&](const auto& kind) { data.require_front_end(kind.provenance, name); }, model);
    data.require_width(centres(model).columns, name);
    engine::Needs needs{{"model", bytes_of_model(model) * (cosine ? 2 : 1)}};
    if (writes) needs.push_back(io::shared_writing_need(ranks()));
    return app::Demand{std::move(needs), workload_of(model, options, block_rows), false,
                       cosine ? Metric::cosine : Metric::euclidean};
  };
  app::Call call({*resources_}, input, run, demand, app::ModelFile::keep, {.takes_weights = true});
  const io::PredictionSpec spec{run.output,
                                mixture ? io::ScoreKind::log_likelihood : io::ScoreKind::squared_distance,
                                options.posteriors};
  double score = 0;
  call.then(
      "predict",
      [&](engine::Context& context) {
        const algorithms::Workspace work = call.workspace(context);
        if (mixture) app::warn_if_singular(context, {&std::get<GmmModel>(model), 1}, name);
        const algorithms::RowSink listener = listener_of(options);
        score = writes ? write_rows(work, scorer, spec, listener) : score_rows(work, scorer, 0, listener);
      },
      writes);
  Report report = call.run();
  return {score, std::move(report)};
}

}  // namespace mixtide
