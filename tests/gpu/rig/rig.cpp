#include "rig.hpp"

#include <algorithm>

#include "../../../app/src/resources.hpp"

namespace mixtide::testing {
namespace {

using algorithms::Moments;

std::uint64_t total(const GpuPlan& plan, bool cache) {
  std::uint64_t bytes = 0;
  for (const Reservation& one : plan.reservations) {
    if (one.name.starts_with("block cache") == cache) bytes += one.bytes;
  }
  return bytes;
}

ByRow room_for(std::size_t rows, std::size_t posteriors) {
  return {std::vector(rows, -1), std::vector(rows, 0.0), std::vector(rows * posteriors, -1.0F),
          std::vector(rows * posteriors, -1)};
}

algorithms::RowSink sink_into(ByRow& all, std::size_t posteriors) {
  return [&all, posteriors](const algorithms::RowScores& some) {
    std::ranges::copy(some.assignments, all.assignments.data() + some.first_row);
    std::ranges::copy(some.scores, all.scores.data() + some.first_row);
    std::ranges::copy(some.posteriors, all.posteriors.data() + some.first_row * posteriors);
    std::ranges::copy(some.posterior_components, all.components.data() + some.first_row * posteriors);
  };
}

}  // namespace

Session session_on(const std::shared_ptr<gpu::Driver>& driver, const SessionOptions& options,
                   std::size_t block_rows, std::size_t batch_blocks) {
  Session session(options);
  app::Resources& resources = app::Resources::of(session);
  resources.block_rows = block_rows;
  resources.devices().driver = driver;
  resources.devices().gpu_options.batch_blocks = batch_blocks;
  return session;
}

Input input_of(const Matrix& rows) { return {Array{rows.values.data(), rows.rows, rows.columns}}; }

std::uint64_t fixed_bytes(const GpuPlan& plan) { return total(plan, false); }
std::uint64_t cache_bytes(const GpuPlan& plan) { return total(plan, true); }

std::string error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

void run_passes(engine::Context& context, algorithms::Device& device, const PassSetup& setup,
                Passes& results) {
  const Matrix& rows = setup.rows;
  const GmmModel& model = setup.model;
  const std::vector<float> singles(rows.values.begin(), rows.values.end());
  const auto source = engine::make_array_source(
      setup.as_float32
          ? engine::ArrayView{singles.data(), engine::ElementType::float32, rows.rows, rows.columns}
          : engine::ArrayView{rows.values.data(), engine::ElementType::float64, rows.rows, rows.columns});
  const std::size_t block_rows =
      setup.block_rows > 0 ? setup.block_rows : engine::default_block_rows(rows.columns);
  const std::size_t k = model.means.rows;
  const algorithms::Workload workload{rows.columns, block_rows, k, k, k, setup.posteriors, setup.precision};
  engine::Dataset data(context, *source,
                       {.needs = device.needs(workload),
                        .batch_blocks = device.batch_blocks(workload),
                        .block_rows = block_rows});
  const auto kernels = device.bind(context, data, workload);

  const bool root = context.ranks().is_root();
  if (root) results = {.nearest = room_for(rows.rows, 0), .scored = room_for(rows.rows, setup.posteriors)};
  const auto run = [&](std::unique_ptr<engine::SumKernel> kernel, std::vector<double>* target) {
    const engine::ExactSums sums = engine::reduce_blocks(context, data, {"test"}, *kernel);
    for (std::size_t i = 0; root && target != nullptr && i < sums.size(); ++i) target->push_back(sums[i]);
  };
  run(kernels->column_sums(model.means.row(0)), &results.columns);
  run(kernels->cluster_sums(model.means, Moments::second), &results.clusters);
  run(kernels->mixture_sums(model, Moments::second, {}), &results.mixture);
  run(kernels->nearest(model.means, sink_into(results.nearest, 0)), nullptr);
  run(kernels->mixture_scores(model, setup.posteriors, sink_into(results.scored, setup.posteriors)), nullptr);
}

}  // namespace mixtide::testing
