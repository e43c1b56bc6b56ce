#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include <mixtide/algorithms/mixture_draws.hpp>
#include <mixtide/algorithms/trainer.hpp>
#include <mixtide/engine/tasks.hpp>
#include <mixtide/io/drawn_file.hpp>
#include <mixtide/io/split_files.hpp>
#include <mixtide/io/stack_file.hpp>
#include <mixtide/model_forms.hpp>

#include "call.hpp"
#include "provenance.hpp"
#include "singular.hpp"

namespace mixtide {
namespace {

constexpr std::size_t values_in_a_draw = 1 << 17;

void require_float32_range(const GmmModel& model, const std::string& name) {
  constexpr double farthest_deviations = 20;
  for (std::size_t k = 0; k < model.means.rows; ++k) {
    for (std::size_t d = 0; d < model.means.columns; ++d) {
      const double reach =
          std::fabs(model.means(k, d)) + farthest_deviations * std::sqrt(forms::variance_of(model, k, d));
      if (reach <= std::numeric_limits<float>::max()) continue;
      throw Error(
          fmt::format("{}: component {}, column {} (counted from 0) reaches beyond the range of float32. Use "
                      "--dtype float64.",
                      name, k, d));
    }
  }
}

/// One thread's rows on their way to the file.
struct DrawBuffers {
  std::vector<std::int32_t> components;
  std::vector<double> values;
  std::vector<float> narrowed;
};

void draw_to_file(engine::Context& context, const algorithms::MixtureDraws& draws, const io::DrawnSpec& spec,
                  const Report& plan, std::size_t threads) {
  std::vector<DrawBuffers> buffers(threads);
  io::write_drawn_rows(context, spec, [&](const io::DrawnSink& sink) {
    engine::run_tasks(
        context, {"sample", "blocks", plan.blocks, threads}, [&](std::size_t worker, std::uint64_t block) {
          auto& [components, values, narrowed] = buffers[worker];
          const std::uint64_t first = block * plan.block_rows;
          components.resize(std::min<std::uint64_t>(plan.block_rows, spec.rows - first));
          values.resize(components.size() * spec.columns);
          const bool narrow = spec.type == engine::ElementType::float32;
          narrowed.resize(narrow ? values.size() : 0);
          draws.draw(first, components, values);
          if (narrow)
            std::ranges::transform(values, narrowed.begin(),
                                   [](double value) { return static_cast<float>(value); });
          sink(first, narrow ? std::as_bytes(std::span(narrowed)) : std::as_bytes(std::span(values)),
               components);
        });
  });
}

}  // namespace

Report Session::sample(const GmmModel& model, const SampleOptions& options, const RunOptions& run) {
  if (options.rows == 0 || options.rows > limits::rows)
    throw UsageError(fmt::format("-n is {}, but must be from 1 to {}", options.rows, limits::rows));
  if (run.output.empty() && !run.dry_run) throw UsageError("-o is missing: give the file for the rows");
  io::require_hdf5_name("-o", run.output);
  const std::string name = app::model_name(run, "the model");
  algorithms::check_model(model, name);
  if (options.type == ValueType::float32) require_float32_range(model, name);
  const io::DrawnSpec spec{run.output,
                           options.rows,
                           model.means.columns,
                           app::element_type(options.type),
                           {{"mixtide_version", std::string(version())},
                            {"model", app::hash_of(model)},
                            {"seed", fmt::to_string(options.seed)}}};

  app::GraphCall call({*resources_}, run, {});
  Report& report = call.report();
  engine::Budget::Plan plan;
  const auto prepare = [&](engine::Context& context) {
    report.samples = 1;
    report.rows = spec.rows;
    report.columns = spec.columns;
    report.block_rows = values_in_a_draw / spec.columns;
    report.blocks = (spec.rows + report.block_rows - 1) / report.block_rows;
    const std::size_t model_bytes = forms::mixture_bytes(model.covariance, model.means.rows, spec.columns);
    const std::size_t matrix_bytes =
        forms::has_matrices(model.covariance) ? spec.columns * spec.columns * sizeof(double) : 0;
    engine::Needs needs{
        {"model", model_bytes},
        {"roots of its covariances", model_bytes + 3 * matrix_bytes},
        {"drawn rows", 0,
         values_in_a_draw * (sizeof(double) + sizeof(float)) + report.block_rows * sizeof(std::int32_t)},
        io::shared_writing_need(ranks()),
        app::Resources::thread_need()};
    if (context.trace() != nullptr) needs.push_back({"trace", engine::Trace::bytes});
    context.ranks().together([&] { plan = context.budget().plan(needs, resources_->runtime().threads()); });
    call.report_plan(context, plan.threads);
  };
  const auto draw = [&](engine::Context& context) {
    if (run.dry_run) return;
    app::warn_if_singular(context, {&model, 1}, name);
    draw_to_file(context, algorithms::MixtureDraws(model, options.seed), spec, report, plan.threads);
  };
  call.graph().add({"sample", draw, {call.graph().add({"plan", prepare})}, {}, true});
  return call.run();
}

}  // namespace mixtide
