#include "call.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <mixtide/engine/stall.hpp>

#include "time_spent.hpp"
#include "trace_file.hpp"

namespace mixtide::app {
namespace {

std::uint64_t sum_over(engine::Communicator& ranks, std::uint64_t value) {
  return static_cast<std::uint64_t>(ranks.sum(static_cast<std::int64_t>(value)));
}

std::uint64_t max_over(engine::Communicator& ranks, std::uint64_t value) {
  return static_cast<std::uint64_t>(ranks.max(static_cast<std::int64_t>(value)));
}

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

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace

Call::Call(Resources& resources, const Input& input, const RunOptions& run, Planner planner,
           ModelFile model_file)
    : resources_(resources),
      input_(input),
      run_(run),
      planner_(std::move(planner)),
      model_file_(model_file),
      ranks_(resources.new_communicator()) {
  const engine::StageId scanned = graph_.add({"scan", [this](engine::Context& context) { scan(context); }});
  graph_.add({"plan", [this](engine::Context& context) { plan(context); }, {scanned}});
}

void Call::then(std::string name, Work work, bool exclusive) {
  if (run_.dry_run) work = [](engine::Context&) {};
  const auto stage = [this, work = std::move(work)](engine::Context& context) {
    work(context);
    data_->warn_of_retries(context);
  };
  graph_.add({std::move(name), stage, {graph_.stages().size() - 1}, {}, exclusive});
}

Report Call::run(const std::function<void(const Stopped&)>& on_stop) {
  const engine::Stopwatch clock;
  const engine::StallWatch watch(resources_.options().stall_timeout);
  const std::uint64_t read_before = engine::bytes_read_by_process();
  engine::Trace trace;
  engine::Job job{resources_.runtime(), run_.observer, run_.trace.empty() ? nullptr : &trace, run_.stop};
  if (run_.time_limit > 0) {
    const std::chrono::duration<double> limit(std::min(run_.time_limit, 1e9));
    job.deadline =
        std::chrono::steady_clock::now() + std::chrono::duration_cast<std::chrono::nanoseconds>(limit);
  }
  ranks_.together([&] {
    if (ranks_.is_root()) outputs_ = prove_outputs(input_, run_, model_file_);
  });
  ranks_.together([&] {
    try {
      graph_.run(job, ranks_);
    } catch (const Stopped& stopped) {
      if (on_stop) on_stop(stopped);
      throw;
    }
    if (job.trace != nullptr) write_trace(ranks_, trace.take(), outputs_.trace ? &*outputs_.trace : nullptr);
    report_.peak_memory_bytes = max_over(ranks_, engine::peak_resident_bytes());
    report_.bytes_read = sum_over(ranks_, engine::bytes_read_by_process() - read_before);
    report_.time = summarize_time(ranks_, job.effort.total(), std::holds_alternative<Files>(input_.source));
    report_.seconds = clock.seconds();
    ranks_.share(report_.seconds);
  });
  return std::move(report_);
}

void Call::scan(engine::Context& context) {
  data_ = std::make_unique<Data>(context, input_, run_);
  if (context.ranks().is_root()) keep_outputs_off(*data_, run_);
  if (outputs_.graph) outputs_.graph->write(graph_.to_dot());
}

void Call::plan(engine::Context& context) {
  const std::size_t block_rows = resources_.block_rows > 0
                                     ? resources_.block_rows
                                     : engine::default_block_rows(data_->catalog().columns());
  Demand demand = planner_(*data_, block_rows);
  device_ = resources_.devices().choose(context, demand.workload, demand.cache);
  engine::DatasetOptions options{
      .needs = std::move(demand.needs), .cache = demand.cache, .block_rows = block_rows};
  if (demand.workload) {
    for (engine::Need& need : device_->needs(*demand.workload)) options.needs.push_back(std::move(need));
    options.batch_blocks = device_->batch_blocks(*demand.workload);
  }
  options.needs.push_back(Resources::thread_need());
  if (context.trace() != nullptr) options.needs.push_back({"trace", engine::Trace::bytes});
  dataset_ = std::make_unique<engine::Dataset>(context, data_->source(), options);
  if (demand.workload) kernels_ = device_->bind(context, *dataset_, *demand.workload);
  report_plan(context);
  announce_plan(context);
}

void Call::report_plan(engine::Context& context) {
  engine::Communicator& ranks = context.ranks();
  const engine::Catalog& catalog = data_->catalog();
  report_.samples = catalog.samples();
  report_.skipped = data_->skipped();
  report_.rows = catalog.rows();
  report_.columns = catalog.columns();
  report_.blocks = dataset_->layout().blocks();
  report_.block_rows = dataset_->layout().block_rows();
  report_.ranks = static_cast<std::size_t>(ranks.size());
  report_.threads = max_over(ranks, dataset_->threads());
  report_.device = device_->kind();
  for (const engine::Stage& stage : graph_.stages()) report_.stages.push_back(stage.name);

  report_.memory = context.budget().capacity();
  ranks.share(report_.memory);
  report_.reservations = first_ranks_reservations(context);
  if (report_.device == "gpu") report_.gpus = resources_.devices().plans(ranks);
  report_.cached_fraction = static_cast<double>(sum_over(ranks, dataset_->cacheable_blocks())) /
                            static_cast<double>(report_.blocks);
}

void Call::announce_plan(engine::Context& context) {
  const std::uint64_t wanted = max_over(context.ranks(), resources_.runtime().threads());
  const std::uint64_t lost = max_over(context.ranks(), resources_.runtime().threads() - dataset_->threads());
  resources_.warn_if_pinned(context, dataset_->threads());
  if (report_.device == "gpu") {
    const std::set<std::string> models = resources_.devices().card_models(context.ranks());
    processors_ = fmt::to_string(fmt::join(models, " and "));
    if (models.size() > 1)
      context.warn(fmt::format("the cards differ ({}), so the last bits of the result may vary between runs",
                               processors_));
  }
  if (lost > 0) {
    context.note(fmt::format("Memory allows only {} of {}; a larger --memory would be faster.", wanted - lost,
                             counted(wanted, "thread")));
  }
  if (run_.dry_run || graph_.stages().back().name == "plan") return;
  context.note(fmt::format("{} x {} in {}; {} x {} on {}", counted(report_.rows, "row"),
                           counted(report_.columns, "column"), counted(report_.samples, "sample"),
                           counted(report_.ranks, "rank"), counted(report_.threads, "thread"),
                           device_->description()));
  context.detail(
      fmt::format("{} of {} rows, {:.0f}% of them cached; {} a rank:", counted(report_.blocks, "block"),
                  report_.block_rows, 100 * report_.cached_fraction, engine::format_bytes(report_.memory)));
  for (const Reservation& one : report_.reservations) {
    context.detail(fmt::format("  {:>9}  {}", engine::format_bytes(one.bytes), one.name));
  }
}

std::string model_name(const RunOptions& run, const std::string& otherwise) {
  return run.model_file.empty() ? otherwise : run.model_file.string();
}

}  // namespace mixtide::app
