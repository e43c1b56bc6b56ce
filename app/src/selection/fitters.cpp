#include "fitters.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include <mixtide/algorithms/few_rows.hpp>
#include <mixtide/engine/tasks.hpp>
#include <mixtide/gpu/sharing.hpp>

namespace mixtide::app {
namespace {

/// Beyond this, a fit takes too long for one thread, and a copy for each rank too much.
constexpr std::uint64_t most_held_values = 1 << 22;
/// Reading is then a small part of a pass.
constexpr std::size_t largest_cohort = 16;

/// A trial holds several times this.
constexpr std::uint64_t large_model_bytes = 32 << 10;

std::uint64_t least_over(engine::Communicator& ranks, std::uint64_t value) {
  return static_cast<std::uint64_t>(-ranks.max(-static_cast<std::int64_t>(value)));
}

/// The same limits on its time, but no observer.
engine::Job quiet_job(const engine::Job& job, engine::Runtime& runtime) {
  return {runtime, nullptr, nullptr, job.stop, job.deadline};
}

}  // namespace

Fitters::Fitters(engine::Context& context, Resources& resources, const RunOptions& run, TrialSetting& setting,
                 const std::function<engine::Needs(std::uint64_t)>& needs)
    : setting_(setting), decoded_(setting.data, true) {
  const Data& data = setting.data;
  const std::optional<engine::View>& holdout = data.parts().holdout;
  sides_[0].source = &decoded_.in_place_of(data.source());
  if (holdout) sides_[1].source = &decoded_.in_place_of(*holdout);
  setting.block_rows =
      resources.block_rows > 0 ? resources.block_rows : engine::default_block_rows(data.catalog().columns());
  setting.few_rows = std::max(data.catalog().rows(), holdout ? holdout->catalog().rows() : 0) <=
                     std::min(algorithms::few_rows, setting.block_rows);

  // A card would spend such fits waiting for launches.
  const bool tries_gpu = !setting.few_rows || resources.options().device == DeviceChoice::gpu;
  const std::unique_ptr<algorithms::Device> device = resources.devices().choose(
      context, tries_gpu ? std::optional(algorithms::Workload()) : std::nullopt, false);
  setting.on_cpu = device->kind() == "cpu";
  list_workloads();

  engine::DatasetOptions options{
      .needs = needs(model_bytes_), .block_rows = setting.block_rows, .companion = sides_[1].source};
  options.needs.push_back(data.holdout_need());
  options.needs.push_back(Resources::thread_need());
  if (context.trace() != nullptr) options.needs.push_back({"trace", engine::Trace::bytes});
  holds_rows_ = plan_holding(context, *device, options.needs);
  if (!holds_rows_) plan_sharing(context, *device, options.needs);
  options.cache = !holds_rows_;
  sides_[0].dataset = std::make_unique<engine::Dataset>(context, *sides_[0].source, options);
  if (holdout)
    sides_[1].dataset = std::make_unique<engine::Dataset>(context, *sides_[1].source, *sides_[0].dataset);

  if (holds_rows_) {
    devices_.resize(std::min(devices_.size(), sides_[0].dataset->threads()));
    concurrent_fits_ = sum_over(context.ranks(), devices_.size());
  } else {
    context.ranks().together(
        [&] { decoded_.begin(context, run, *sides_[0].dataset, sides_[1].dataset.get()); });
  }
}

void Fitters::list_workloads() {
  std::string first_error;
  for (std::size_t candidate = 0; candidate < setting_.grid.candidates().size(); ++candidate) {
    try {
      workloads_.push_back(setting_.workload(candidate));
      feasible_.push_back(candidate);
      model_bytes_ = std::max(model_bytes_, setting_.model_bytes(candidate));
    } catch (const Error& error) {  // Its trials will record that.
      if (first_error.empty()) first_error = error.what();
    }
  }
  if (feasible_.empty()) throw Error(fmt::format("{}: {}", setting_.data.name(), first_error));
}

engine::Need Fitters::admit(const algorithms::Device& device, std::size_t wanted, std::uint64_t blocks) {
  devices_.clear();
  if (setting_.on_cpu) {
    while (devices_.size() < wanted) devices_.push_back(algorithms::make_cpu_device());
  } else {
    devices_ =
        gpu::admit(device, {workloads_, setting_.data.catalog().row_bytes(), blocks, wanted, holds_rows_});
  }
  engine::Need most;
  for (std::size_t i = 0; i < (setting_.on_cpu ? 1 : devices_.size()); ++i) {
    for (const std::size_t candidate : feasible_) {
      const engine::Need one = setting_.need(candidate, *devices_[i]);
      most.bytes = std::max(most.bytes, one.bytes);
      most.bytes_per_thread = std::max(most.bytes_per_thread, one.bytes_per_thread);
    }
  }
  return most;
}

std::uint64_t Fitters::room_for_trials(const engine::Context& context, const engine::Needs& needs,
                                       std::size_t threads) const {
  std::uint64_t taken = (threads + 1) * (setting_.block_rows * setting_.data.catalog().row_bytes() + 8192);
  for (const engine::Need& need : sides_[0].source->needs()) taken += need.total(threads);
  for (const engine::Need& need : needs) taken += need.total(threads);
  const std::uint64_t available = context.budget().available();
  return available - std::min(available, taken);
}

bool Fitters::plan_holding(engine::Context& context, const algorithms::Device& device, engine::Needs& needs) {
  const engine::Catalog& catalog = setting_.data.catalog();
  const std::uint64_t rows =
      catalog.rows() + (sides_[1].source != nullptr ? sides_[1].source->catalog().rows() : 0);
  const std::uint64_t blocks = (catalog.rows() - 1) / setting_.block_rows + 1;
  const std::size_t threads = context.job().runtime.threads();
  // A few trials finish sooner if all threads work on each.
  const std::uint64_t workers = sum_over(context.ranks(), threads);
  const bool crowded = setting_.grid.trials() >= std::min(workers, blocks);
  if (!setting_.few_rows && (rows * (catalog.columns() + 2) > most_held_values || !crowded)) return false;

  holds_rows_ = true;
  const engine::Need trial = admit(device, std::min<std::uint64_t>(threads, setting_.grid.trials()), blocks);
  const std::uint64_t each =
      trial.total(1) + 24 * rows + Resources::thread_need().total(1);  // With its weights and stack.
  const std::uint64_t held = rows * catalog.row_bytes() * (context.ranks().size() > 1 ? 2 : 1);
  const bool fits = held + each * devices_.size() <= room_for_trials(context, needs, threads);
  // The kernels for few rows need them held, so for those memory decides only the number of threads.
  if (!setting_.few_rows && least_over(context.ranks(), fits ? 1 : 0) == 0) return false;
  needs.push_back({"all rows", held});
  needs.push_back({"trials side by side", fits ? each * devices_.size() : 0, fits ? 0 : each});
  return true;
}

void Fitters::plan_sharing(engine::Context& context, const algorithms::Device& device, engine::Needs& needs) {
  const std::size_t threads = context.job().runtime.threads();
  const engine::Catalog& catalog = setting_.data.catalog();
  const engine::BlockLayout layout(catalog, engine::Cut::across_samples, setting_.block_rows);
  const std::optional<engine::Range> local = sides_[0].source->local_rows();
  const engine::Range mine = local ? layout.blocks_starting_in(*local)
                                   : layout.share(context.ranks().rank(), context.ranks().size());
  engine::Need trial =
      admit(device, std::min<std::uint64_t>(largest_cohort, setting_.grid.trials()), mine.size());
  // Its state, twice more while that is saved; its stack; and its own rows from the next rank.
  std::uint64_t state = 0;
  for (const algorithms::Workload& workload : workloads_)
    state = std::max<std::uint64_t>(state, workload.centres * (workload.columns + 1) * sizeof(double));
  trial.bytes += 3 * (state + 3 * model_bytes_) + Resources::thread_need().total(1) +
                 (local ? 3 * setting_.block_rows * (catalog.row_bytes() + 8) : 0);

  engine::Need& reader = needs.emplace_back(engine::Need{"reading seed rows"});
  for (const engine::Need& need : sides_[0].source->needs()) reader.bytes += need.bytes_per_thread;
  const std::uint64_t fitting = room_for_trials(context, needs, threads) / trial.total(threads);
  concurrent_fits_ = least_over(context.ranks(), std::clamp<std::uint64_t>(fitting, 1, devices_.size()));
  devices_.resize(concurrent_fits_);
  needs.push_back({fmt::format("trials sharing each pass ({})", concurrent_fits_),
                   concurrent_fits_ * trial.bytes, concurrent_fits_ * trial.bytes_per_thread});
}

void Fitters::report_plan(engine::Context& context, GraphCall& call) {
  const engine::Dataset& data = *sides_[0].dataset;
  Report& report = call.report();
  setting_.data.report_shape(report);
  report.blocks = data.layout().blocks();
  report.block_rows = setting_.block_rows;
  const std::uint64_t cached =
      holds_rows_ ? report.blocks : sum_over(context.ranks(), data.cacheable_blocks());
  report.cached_fraction = static_cast<double>(cached) / static_cast<double>(report.blocks);
  std::unique_ptr<algorithms::Kernels> shown;
  for (std::size_t i = 0; !setting_.on_cpu && i < workloads_.size(); ++i) {
    shown.reset();
    shown = devices_.front()->bind(context, data, workloads_[i]);
  }
  call.report_plan(context, data.threads(), device().kind());
}

std::uint64_t Fitters::load(engine::Context& context, Side& side, bool hash) {
  engine::Dataset& data = *side.dataset;
  const std::size_t row_bytes = data.catalog().row_bytes();
  if (holds_rows_) {
    side.words.resize(data.rows() * row_bytes / 8 + 9);
    void* start = side.words.data();
    std::size_t room = 8 * side.words.size();
    side.held = static_cast<std::byte*>(std::align(64, data.rows() * row_bytes, start, room));
  }
  std::atomic<std::uint64_t> sum = 0;
  engine::for_each_block(context, data, {"read"}, [&](std::size_t, const engine::Block& block) {
    const std::string_view bytes(static_cast<const char*>(block.data), block.bytes());
    if (hash) sum += engine::Random(std::hash<std::string_view>()(bytes)).bits(block.index);
    if (holds_rows_) std::memcpy(side.held + block.first_row * row_bytes, block.data, block.bytes());
  });
  // Each byte is 0 on all ranks but one.
  if (holds_rows_)
    context.ranks().sum({reinterpret_cast<std::int64_t*>(side.held), (data.rows() * row_bytes + 7) / 8});
  std::uint64_t total = 0;
  for (const std::uint64_t part : context.ranks().gather(sum.load())) total += part;
  return total;
}

RowSupply Fitters::supply(engine::Context& alone, Side& side) {
  if (!holds_rows_ || side.source == nullptr) return {side.dataset.get()};
  const engine::Catalog& catalog = side.source->catalog();
  side.held_source =
      engine::make_array_source({side.held, catalog.type(), catalog.rows(), catalog.columns()});
  side.held_dataset = std::make_unique<engine::Dataset>(
      alone, *side.held_source, engine::DatasetOptions{.cache = false, .block_rows = setting_.block_rows});
  return {side.held_dataset.get(), side.held};
}

std::uint64_t Fitters::read(engine::Context& context, bool hash) {
  std::uint64_t sum = 0;
  for (Side& side : sides_) {
    if (side.source != nullptr && (holds_rows_ || hash)) sum = 3 * sum + load(context, side, hash);
  }
  engine::Job job = quiet_job(context.job(), one_thread_);
  engine::Communicator this_rank;
  engine::Context alone(job, this_rank);
  setting_.training = supply(alone, sides_[0]);
  setting_.holdout = supply(alone, sides_[1]);

  algorithms::Workload workload = workloads_.front();
  workload.weighted = false;
  const auto summarise = [&](engine::Context& where, engine::Dataset& data) {
    setting_.columns =
        algorithms::summarise_columns({where, data, *devices_.front()->bind(where, data, workload)});
  };
  if (holds_rows_) {
    context.ranks().together([&] {
      summarise(alone, TrialRows({alone}, setting_.training, nullptr).dataset());
      while (model_bytes_ >= large_model_bytes && homes_.size() < devices_.size())
        homes_.emplace_back().run([] {});
    });
  } else {
    summarise(context, *sides_[0].dataset);
  }
  return sum;
}

void Fitters::run(engine::Context& context, const FitBatch& batch) {
  const auto fit = [&](const TrialLane& lane, std::size_t place, std::size_t index) {
    const FitOrder& order = batch.orders[index];
    batch.done(run_trial(setting_, lane, *devices_[place], order, batch.state(order)));
  };
  if (!holds_rows_) {
    engine::run_cohort(context, {counted(batch.orders.size(), "fit"), batch.orders.size(),
                                 [&](std::size_t member, engine::CohortSeat& seat) {
                                   fit({seat.context(), &seat}, member, member);
                                 },
                                 batch.before_shared_pass});
    decoded_.warn_of_trouble(context);
    setting_.data.warn_of_retries(context);
    return;
  }
  engine::Job job = quiet_job(context.job(), context.job().runtime);
  job.trace = context.trace();
  engine::Context all(job, context.ranks());
  engine::run_tasks(all, {"fits", "fits", batch.orders.size(), devices_.size()},
                    [&](std::size_t worker, std::uint64_t task) {
                      engine::Job own = quiet_job(job, one_thread_);
                      engine::Communicator this_rank;
                      engine::Context alone(own, this_rank);
                      const auto work = [&] { fit({alone}, worker, task); };
                      if (homes_.empty()) return work();
                      homes_[worker].run(work);
                    });
}

}  // namespace mixtide::app
