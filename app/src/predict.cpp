#include <fmt/format.h>

#include <mixtide/algorithms/trainer.hpp>
#include <mixtide/io/prediction_file.hpp>
#include <mixtide/io/stack_file.hpp>

#include "call.hpp"
#include "provenance.hpp"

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
    workload.posteriors = options.posteriors;
    workload.precision = options.precision.value_or(app::training_precision(*mixture));
  } else {
    workload.centres = centres(model).rows;
  }
  return workload;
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
           static_cast<double>(work.data.rows());
  }
  return total(sink ? kernels.nearest(centres(model), sink)
                    : kernels.cluster_sums(centres(model), Moments::none));
}

double write_rows(const algorithms::Workspace& work, const Model& model, const io::PredictionSpec& spec) {
  double score = 0;
  io::write_predictions(work.context, work.data.source(), spec, [&](const io::PredictionSink& sink) {
    score = score_rows(work, model, spec.posteriors, [&](const algorithms::RowScores& rows) {
      sink({rows.first_row, rows.assignments, rows.scores, rows.posteriors, rows.posterior_components});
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

  app::Call call({*resources_}, input, run, [&](const app::Data& data, std::size_t block_rows) {
    std::visit([&](const auto& kind) { data.require_front_end(kind.provenance, name); }, model);
    data.require_width(centres(model).columns, name);
    engine::Needs needs{{"model", (centres(model).values.size() * (mixture ? 2 : 1)) * sizeof(double)}};
    if (writes) needs.push_back(io::shared_writing_need(ranks()));
    return app::Demand{std::move(needs), workload_of(model, options, block_rows)};
  });
  const io::PredictionSpec spec{run.output,
                                mixture ? io::ScoreKind::log_likelihood : io::ScoreKind::squared_distance,
                                options.posteriors};
  double score = 0;
  call.then(
      "predict",
      [&](engine::Context& context) {
        const algorithms::Workspace work = call.workspace(context);
        score = writes ? write_rows(work, model, spec) : score_rows(work, model, 0, nullptr);
      },
      writes);
  Report report = call.run();
  return {score, std::move(report)};
}

}  // namespace mixtide
