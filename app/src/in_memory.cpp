#include "in_memory.hpp"

#include <mixtide/algorithms/trainer.hpp>
#include <mixtide/model_forms.hpp>

#include "call.hpp"

namespace mixtide::app {
namespace {

/// One pass with a model. `workload` lacks only the data's shape.
Report pass_with_model(Session& session, const Model& model, const Input& input,
                       algorithms::Workload workload, const RunOptions& run,
                       const std::function<void(const algorithms::Workspace&)>& pass) {
  algorithms::check_model(model, "the model");
  const Matrix& means = centres(model);
  const auto demand = [&](const Data& data, std::size_t block_rows) {
    std::visit([&](const auto& kind) { data.require_front_end(kind.provenance, "the model"); }, model);
    data.require_width(means.columns, "the model");
    workload.columns = means.columns;
    workload.block_rows = block_rows;
    return Demand{
        {{"model and results", 2 * forms::mixture_bytes(workload.covariance, means.rows, means.columns)}},
        workload};
  };
  Call call({Resources::of(session)}, input, run, demand, ModelFile::keep, {.takes_weights = true});
  call.then("predict", [&](engine::Context& context) { pass(call.workspace(context)); });
  return call.run();
}

/// From moments about the means to moments about the origin.
Statistics statistics_of_sums(const engine::ExactSums& sums, const algorithms::SumLayout& layout,
                              const Matrix& means) {
  const bool squares = layout.moments == algorithms::Moments::second;
  Statistics total{.log_likelihood = sums[algorithms::SumLayout::score],
                   .first = Matrix(means.rows, means.columns),
                   .second = Matrix(squares ? means.rows : 0, means.columns)};
  for (std::size_t k = 0; k < means.rows; ++k) {
    const double count = total.zeroth.emplace_back(sums[layout.count(k)]);
    for (std::size_t d = 0; d < means.columns; ++d) {
      const double first = sums[layout.first(k, d)];
      total.first(k, d) = first + count * means(k, d);
      if (squares) total.second(k, d) = sums[layout.second(k, d)] + means(k, d) * (first + total.first(k, d));
    }
  }
  return total;
}

}  // namespace

Report all_posteriors(Session& session, const GmmModel& model, const Input& input, Precision precision,
                      const std::function<void(std::uint64_t, std::span<const double>)>& sink,
                      const RunOptions& run) {
  if (Resources::of(session).options().device != DeviceChoice::cpu)
    throw UsageError("all posteriors are computed on the CPU");
  const algorithms::Workload workload{.components = model.means.rows,
                                      .posteriors = model.means.rows,
                                      .precision = precision,
                                      .covariance = model.covariance};
  return pass_with_model(session, model, input, workload, run, [&](const algorithms::Workspace& work) {
    const auto kernel = work.kernels.mixture_scores(
        model, algorithms::every_posterior,
        [&](const algorithms::RowScores& rows) { sink(rows.first_row, rows.all_posteriors); });
    engine::reduce_blocks(work.context, work.data, {"predict"}, *kernel);
  });
}

Statistics total_statistics(Session& session, const Model& model, const Input& input, Precision precision,
                            const RunOptions& run) {
  const Matrix& means = centres(model);
  const auto* mixture = std::get_if<GmmModel>(&model);
  if (mixture != nullptr ? mixture->covariance != Covariance::diagonal
                         : std::get<KMeansModel>(model).metric != Metric::euclidean) {
    throw UsageError("statistics need a diagonal mixture or Euclidean k-means");
  }
  const algorithms::Workload workload =
      mixture != nullptr ? algorithms::Workload{.components = means.rows, .precision = precision}
                         : algorithms::Workload{.centres = means.rows, .clusters = means.rows};
  const algorithms::SumLayout layout{
      means.rows, means.columns,
      mixture != nullptr ? algorithms::Moments::second : algorithms::Moments::first};
  Statistics total;
  const Report report =
      pass_with_model(session, model, input, workload, run, [&](const algorithms::Workspace& work) {
        const auto kernel = mixture != nullptr ? work.kernels.mixture_sums(*mixture, layout.moments, {})
                                               : work.kernels.cluster_sums(means, layout.moments);
        total = statistics_of_sums(engine::reduce_blocks(work.context, work.data, {"statistics"}, *kernel),
                                   layout, means);
      });
  total.rows = report.rows;
  return total;
}

}  // namespace mixtide::app
