#include "graph_call.hpp"

#include <fmt/format.h>

#include <mixtide/engine/stall.hpp>

#include "time_spent.hpp"
#include "trace_file.hpp"

namespace mixtide::app {
namespace {

std::vector<Reservation> first_ranks_reservations(engine::Context& context) {
  std::vector<std::string> names;
  std::vector<std::uint64_t> bytes;
  for (const engine::Budget::Holding& holding : context.budget().holdings()) {
    names.push_back(holding.name);
    bytes.push_back(holding.bytes);
  }
  context.ranks().share(names);
  context.ranks().share(bytes);
  std::vector<Reservation> reservations;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (bytes[i] > 0) reservations.push_back({names[i], bytes[i]});
  }
  return reservations;
}

}  // namespace

GraphCall::GraphCall(const Caller& caller, const RunOptions& run, std::vector<std::filesystem::path> inputs,
                     ModelFile model_file)
    : caller_(caller),
      run_(run),
      inputs_(std::move(inputs)),
      model_file_(model_file),
      ranks_(caller.stage != nullptr ? caller.stage->ranks().duplicate()
                                     : caller.resources.new_communicator()) {}

Report GraphCall::run(const std::function<void(const Stopped&)>& on_stop) {
  if (caller_.stage != nullptr) {
    run_in(caller_.stage->job(), on_stop);
    return std::move(report_);
  }
  const engine::StallWatch watch(caller_.resources.options().stall_timeout);
  engine::Trace trace;
  engine::Job job{caller_.resources.runtime(), run_.observer, run_.trace.empty() ? nullptr : &trace,
                  run_.stop};
  if (run_.time_limit > 0) {
    const std::chrono::duration<double> limit(std::min(run_.time_limit, 1e9));
    job.deadline =
        std::chrono::steady_clock::now() + std::chrono::duration_cast<std::chrono::nanoseconds>(limit);
  }
  run_in(job, on_stop);
  return std::move(report_);
}

void GraphCall::run_in(engine::Job& job, const std::function<void(const Stopped&)>& on_stop) {
  const engine::Stopwatch clock;
  const std::uint64_t read_before = engine::bytes_read_by_process();
  for (const engine::Stage& stage : graph_.stages()) report_.stages.push_back(stage.name);
  ranks_.together([&] {
    if (ranks_.is_root()) outputs_ = prove_outputs(inputs_, run_, model_file_);
  });
  ranks_.together([&] {
    try {
      graph_.run(job, ranks_);
    } catch (const Stopped& stopped) {
      if (on_stop) on_stop(stopped);
      throw;
    }
    if (job.trace != nullptr && caller_.stage == nullptr)
      write_trace(ranks_, job.trace->take(), outputs_.trace ? &*outputs_.trace : nullptr);
    report_.peak_memory_bytes = max_over(ranks_, engine::peak_resident_bytes());
    report_.bytes_read = sum_over(ranks_, engine::bytes_read_by_process() - read_before);
    report_.time = summarize_time(ranks_, job.effort.total(), !inputs_.empty());
    report_.seconds = clock.seconds();
    ranks_.share(report_.seconds);
  });
}

void GraphCall::report_plan(engine::Context& context, std::size_t threads, const std::string& device) {
  engine::Communicator& ranks = context.ranks();
  if (outputs_.graph) outputs_.graph->write(graph_.to_dot());
  report_.ranks = static_cast<std::size_t>(ranks.size());
  report_.threads = max_over(ranks, threads);
  report_.device = device;
  report_.memory = context.budget().capacity();
  ranks.share(report_.memory);
  report_.reservations = first_ranks_reservations(context);
  if (device == "gpu") report_.gpus = caller_.resources.devices().plans(ranks);

  const std::uint64_t wanted = max_over(ranks, caller_.resources.runtime().threads());
  const std::uint64_t lost = max_over(ranks, caller_.resources.runtime().threads() - threads);
  caller_.resources.warn_if_pinned(context, threads);
  if (lost > 0) {
    context.note(fmt::format("Memory allows only {} of {}; a larger --memory would be faster.", wanted - lost,
                             counted(wanted, "thread")));
  }
}

std::uint64_t sum_over(engine::Communicator& ranks, std::uint64_t value) {
  return static_cast<std::uint64_t>(ranks.sum(static_cast<std::int64_t>(value)));
}

std::uint64_t max_over(engine::Communicator& ranks, std::uint64_t value) {
  return static_cast<std::uint64_t>(ranks.max(static_cast<std::int64_t>(value)));
}

std::string describe_plan(const Report& report, const algorithms::Device& device) {
  return fmt::format("{} x {} in {}; {} x {} on {}", counted(report.rows, "row"),
                     counted(report.columns, "column"), counted(report.samples, "sample"),
                     counted(report.ranks, "rank"), counted(report.threads, "thread"), device.description());
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace mixtide::app
