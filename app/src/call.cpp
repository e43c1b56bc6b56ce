#include "call.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <mixtide/engine/unit_rows.hpp>

namespace mixtide::app {

Call::Call(const Caller& caller, const Input& input, const RunOptions& run, Planner planner,
           ModelFile model_file, ListUse use)
    : resources_(caller.resources),
      input_(input),
      run_(run),
      planner_(std::move(planner)),
      use_(std::move(use)),
      call_(caller, run, paths_of(input), model_file) {
  engine::Graph& graph = call_.graph();
  const engine::StageId scanned = graph.add({"scan", [this](engine::Context& context) { scan(context); }});
  graph.add({"plan", [this](engine::Context& context) { plan(context); }, {scanned}});
}

void Call::then(std::string name, Work work, bool exclusive) {
  if (run_.dry_run) work = [](engine::Context&) {};
  const auto stage = [this, work = std::move(work)](engine::Context& context) {
    work(context);
    data_->warn_of_retries(context);
    decoded_->warn_of_trouble(context);
  };
  call_.graph().add({std::move(name), stage, {call_.graph().stages().size() - 1}, {}, exclusive});
}

void Call::scan(engine::Context& context) {
  data_ = std::make_unique<Data>(context, input_, run_, use_);
  if (context.ranks().is_root()) keep_outputs_off(*data_, run_);
}

void Call::plan(engine::Context& context) {
  const std::size_t block_rows = resources_.block_rows > 0
                                     ? resources_.block_rows
                                     : engine::default_block_rows(data_->catalog().columns());
  Demand demand = planner_(*data_, block_rows);
  const RowWeights* weights = data_->weights();
  if (demand.workload) demand.workload->weighted = weights != nullptr;
  device_ = resources_.devices().choose(context, demand.workload, demand.cache);
  engine::DatasetOptions options{
      .needs = std::move(demand.needs), .cache = demand.cache, .block_rows = block_rows};
  if (demand.workload) {
    for (engine::Need& need : device_->needs(*demand.workload)) options.needs.push_back(std::move(need));
    options.batch_blocks = device_->batch_blocks(*demand.workload);
  }
  options.needs.push_back(Resources::thread_need());
  if (context.trace() != nullptr) options.needs.push_back({"trace", engine::Trace::bytes});
  decoded_.emplace(*data_, demand.cache);
  const std::optional<engine::View>& holdout = data_->parts().holdout;
  if (holdout) {
    options.companion = &prepared(*holdout, demand.metric);
    options.needs.push_back(data_->holdout_need());
    if (demand.metric == Metric::cosine)
      options.needs.push_back({"hold-out in float64", holdout->catalog().bytes()});
  }
  dataset_ = std::make_unique<engine::Dataset>(context, prepared(data_->source(), demand.metric), options);
  if (holdout) holdout_ = std::make_unique<engine::Dataset>(context, *options.companion, *dataset_);
  if (weights != nullptr) weights->require_weight(*dataset_, holdout ? "the training part" : "the data");
  if (weights != nullptr && holdout) weights->require_weight(*holdout_, "the hold-out");
  context.ranks().together([&] { decoded_->begin(context, run_, *dataset_, holdout_.get()); });
  if (demand.workload) kernels_ = device_->bind(context, *dataset_, *demand.workload);
  report_plan(context);
  announce_plan(context);
}

const engine::Source& Call::prepared(const engine::Source& part, Metric metric) {
  const engine::Source& decoded = decoded_->in_place_of(part);
  return metric == Metric::cosine ? *unit_rows_.emplace_back(engine::make_unit_rows(decoded)) : decoded;
}

void Call::report_plan(engine::Context& context) {
  Report& report = call_.report();
  data_->report_shape(report);
  if (dataset_->weighted()) report.weight = dataset_->weight();
  report.blocks = dataset_->layout().blocks();
  report.block_rows = dataset_->layout().block_rows();
  report.cached_fraction = static_cast<double>(sum_over(context.ranks(), dataset_->cacheable_blocks())) /
                           static_cast<double>(report.blocks);
  call_.report_plan(context, dataset_->threads(), device_->kind());
}

void Call::announce_plan(engine::Context& context) {
  const Report& report = call_.report();
  if (report.device == "gpu") {
    const std::set<std::string> models = resources_.devices().card_models(context.ranks());
    processors_ = fmt::to_string(fmt::join(models, " and "));
    if (models.size() > 1)
      context.warn(fmt::format("the cards differ ({}), so the last bits of the result may vary between runs",
                               processors_));
  }
  if (run_.dry_run || call_.graph().stages().back().name == "plan") return;
  context.note(describe_plan(report, *device_));
  if (holdout_) context.note(fmt::format("{} more held out", counted(report.holdout_rows, "row")));
  context.detail(
      fmt::format("{} of {} rows, {:.0f}% of them cached; {} a rank:", counted(report.blocks, "block"),
                  report.block_rows, 100 * report.cached_fraction, engine::format_bytes(report.memory)));
  for (const Reservation& one : report.reservations) {
    context.detail(fmt::format("  {:>9}  {}", engine::format_bytes(one.bytes), one.name));
  }
}

std::string model_name(const RunOptions& run, const std::string& otherwise) {
  return run.model_file.empty() ? otherwise : run.model_file.string();
}

}  // namespace mixtide::app
