#include "importance_call.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include <mixtide/engine/tasks.hpp>

#include "../labels.hpp"

namespace mixtide::app {
namespace {

/// Whether some of it comes from a 3-D array.
bool holds_series(const engine::Catalog& catalog) {
  for (std::size_t entry = 0; entry < catalog.entries(); ++entry) {
    if (catalog.entry_samples(entry).size() > 1) return true;
  }
  return false;
}

std::uint64_t bytes_on_threads(const engine::Needs& needs, std::size_t threads) {
  std::uint64_t bytes = 0;
  for (const engine::Need& need : needs) bytes += need.total(threads);
  return bytes;
}

/// Of each summary of scores. It follows from the problem alone, since the result depends on it.
std::size_t cells_for_auc(std::size_t groups, std::size_t classes, std::uint64_t rows) {
  const std::size_t share = (1 << 20) / (groups * (classes > 2 ? classes : 1));
  return std::min<std::uint64_t>(std::bit_floor(std::clamp<std::size_t>(share, 1 << 10, 1 << 16)),
                                 std::bit_ceil(rows + 3));
}

/// Collective. run_tasks() on the caller's thread, with a fixed share for each rank.
void run_tasks_here(engine::Context& context, const engine::Tasks& tasks, const engine::TaskWork& work) {
  engine::Communicator& ranks = context.ranks();
  const engine::Stopwatch clock;
  const auto size = static_cast<std::uint64_t>(ranks.size());
  for (std::uint64_t first = 0; first < tasks.count; first += size) {
    const std::uint64_t task = first + static_cast<std::uint64_t>(ranks.rank());
    if (task < tasks.count) work(0, task);
    ranks.pulse(false, 0);
    context.progress(
        {tasks.label, tasks.unit, std::min(first + size, tasks.count), tasks.count, clock.seconds()});
  }
}

}  // namespace

ImportanceCall::ImportanceCall(GraphCall& call, Judge& judge, Input input, const ImportanceOptions& options,
                               const RunOptions& run)
    : call_(call),
      judge_(judge),
      traits_(judge.traits()),
      input_(std::move(input)),
      options_(options),
      run_(run) {}

void ImportanceCall::scan(engine::Context& context) {
  ranks_ = context.ranks().size();
  const auto* array = std::get_if<Array>(&input_.source);
  if (array != nullptr && array->local && ranks_ > 1) {
    throw UsageError(
        "features are permuted across all rows, so every rank needs them all: give files, or the whole array "
        "on "
        "each rank");
  }
  subsample_whole_series(context);
  data_ = std::make_unique<Data>(context, input_, run_, ListUse{.takes_labels = traits_.takes_labels});
}

void ImportanceCall::subsample_whole_series(engine::Context& context) {
  View& view = std::visit([](auto& source) -> View& { return source.view; }, input_.source);
  if (view.subsample_by || (view.subsample_count == 0 && view.subsample_fraction == 0)) return;
  view.subsample_by = options_.permute_by;
  if (view.subsample_by) return;
  if (const auto* array = std::get_if<Array>(&input_.source)) {
    if (array->sample_rows > 0 && array->rows > array->sample_rows) view.subsample_by = Unit::sample;
    return;
  }
  // Only the headers tell, so they are read ahead, in silence.
  engine::Job job{context.job().runtime, nullptr, nullptr, run_.stop};
  engine::Context silent(job, context.ranks());
  const io::InputSpec spec = input_spec(std::get<Files>(input_.source),
                                        {.dry_run = true, .scratch = run_.scratch}, {.reads_rows = false});
  if (holds_series(io::scan_inputs(silent, spec)->catalog())) view.subsample_by = Unit::sample;
}

void ImportanceCall::deal_items() {
  const engine::Catalog& catalog = data_->catalog();
  const std::optional<engine::View>& view = data_->parts().used;
  const bool series = holds_series(view ? view->base().catalog() : catalog);
  result_.permuted_by = options_.permute_by.value_or(series ? Unit::sample : Unit::row);
  const bool by_row = result_.permuted_by == Unit::row;
  const std::uint64_t length = by_row ? 1 : catalog.sample_rows(0).size();
  for (std::size_t entry = 0; !by_row && entry < catalog.entries(); ++entry) {
    if (catalog.entry_samples(entry).size() == 0 || catalog.sample_length(entry) == length) continue;
    const engine::Source& source = data_->source();
    throw Error(
        fmt::format("whole samples are permuted, so they need one length, but {} has {} and {} has {}. Use "
                    "--permute-by row{}.",
                    source.key(0), counted(length, "row"), source.key(catalog.entry_samples(entry).first),
                    catalog.sample_length(entry), view ? ", or hold out and subsample by sample" : ""));
  }
  if (catalog.rows() < 2 * length) {
    throw Error(fmt::format("{} gives only one {}, so there is nothing to permute", data_->name(),
                            by_row ? "row" : "sample"));
  }
  dealing_.emplace(catalog.rows() / length, length, catalog.columns(), traits_.foreign);
}

void ImportanceCall::plan(engine::Context& context) {
  context.ranks().together([&] {
    deal_items();
    features_ = features_to_permute(*data_, options_);
    form_ = judge_.meet(context, *data_, result_.permuted_by, *dealing_, features_.columns);
  });
  form_.cells = cells_for_auc(features_.names.size(), form_.classes, data_->catalog().rows());
  fit_sweeps(context);

  Report& report = call_.report();
  data_->report_shape(report);
  report.blocks = dealing_->tasks();
  report.block_rows = dealing_->task * dealing_->length;
  call_.report_plan(context, traits_.foreign ? context.job().runtime.threads() : plan_.threads);
  if (traits_.foreign) report.threads = 1;
  if (!run_.dry_run) context.note(describe_plan(report, *algorithms::make_cpu_device()));
}

engine::Needs ImportanceCall::needs(std::size_t deals, std::size_t groups) const {
  const std::size_t variants = 1 + deals * groups;
  engine::Needs all = rows_ ? rows_->needs(deals) : data_->source().needs();
  for (engine::Need& need : judge_.needs()) all.push_back(std::move(need));
  if (data_->labels() != nullptr) all.push_back(data_->labels()->need());
  all.push_back({"permutations", deals * engine::Permutation::bytes(dealing_->items, dealing_->packet)});
  all.push_back({form_.measure == algorithms::SwapMeasure::auc ? "summaries for the AUC" : "sums",
                 algorithms::SwapTally::bytes(form_, variants, ranks_), (variants + 1) * sizeof(double)});
  all.push_back({"results", features_.names.size() * (options_.repeats * sizeof(double) + 2048)});
  all.push_back(Resources::thread_need());
  if (!run_.trace.empty()) all.push_back({"trace", engine::Trace::bytes});
  return all;
}

void ImportanceCall::fit_sweeps(engine::Context& context) {
  constexpr std::size_t most_deals = 16;
  engine::Communicator& ranks = context.ranks();
  const std::uint64_t available = context.budget().available();
  std::size_t threads = traits_.foreign ? 1 : context.job().runtime.threads();
  std::size_t groups = features_.names.size();
  const std::uint64_t without_copy = bytes_on_threads(needs(1, groups), threads) + (threads << 21);
  rows_.emplace(context, input_, *data_, *dealing_, run_, available - std::min(available, without_copy));

  const auto fits = [&](std::size_t deals, std::size_t on) {
    return bytes_on_threads(needs(deals, groups), on) <= available;
  };
  while (form_.measure == algorithms::SwapMeasure::auc && groups > 1 && !fits(1, 1))
    groups = (groups + 1) / 2;
  while (threads > 1 && !fits(1, threads)) --threads;
  std::size_t deals = std::min(options_.repeats, most_deals);
  while (deals > 1 && !fits(deals, threads)) --deals;
  groups_at_once_ = static_cast<std::size_t>(-ranks.max(-static_cast<std::int64_t>(groups)));
  deals_at_once_ = static_cast<std::size_t>(-ranks.max(-static_cast<std::int64_t>(deals)));
  ranks.together([&] { plan_ = context.budget().plan(needs(deals_at_once_, groups_at_once_), threads); });
}

void ImportanceCall::permute(engine::Context& context) {
  const std::size_t repeats = options_.repeats;
  const std::size_t groups = features_.names.size();
  result_.metric = traits_.metric;
  result_.features = features_.names;
  result_.importances = Matrix(groups, repeats);
  judge_.prepare();
  rows_->prepare(context, plan_.threads);
  const std::size_t sweeps = ((repeats - 1) / deals_at_once_ + 1) * ((groups - 1) / groups_at_once_ + 1);
  std::size_t done = 0;
  for (std::size_t repeat = 0; repeat < repeats; repeat += deals_at_once_) {
    for (std::size_t group = 0; group < groups; group += groups_at_once_) {
      sweep(context, {repeat, std::min(repeat + deals_at_once_, repeats)},
            {group, std::min(group + groups_at_once_, groups)},
            sweeps > 1 ? fmt::format("permute {}/{}", ++done, sweeps) : "permute");
    }
  }
  data_->warn_of_retries(context);

  for (std::size_t group = 0; group < groups; ++group) {
    const std::span<const double> drops = result_.importances.row(group);
    const double mean = std::accumulate(drops.begin(), drops.end(), 0.0) / static_cast<double>(repeats);
    double squares = 0;
    for (const double drop : drops) squares += (drop - mean) * (drop - mean);
    result_.mean.push_back(mean);
    result_.deviation.push_back(std::sqrt(squares / static_cast<double>(repeats)));
  }
}

void ImportanceCall::sweep(engine::Context& context, engine::Range repeats, engine::Range groups,
                           const std::string& label) {
  std::vector<engine::Deal> deals;
  for (std::uint64_t repeat = repeats.first; repeat < repeats.end; ++repeat)
    deals.emplace_back(*dealing_, engine::Random(options_.seed).stream(repeat));
  const std::size_t variants = 1 + repeats.size() * groups.size();
  algorithms::SwapTally tally(form_, variants);

  struct Worker {
    std::optional<engine::PermutedReader> reader;
    Judge::Work judge;
    std::vector<double> sums;
  };
  std::vector<Worker> workers(plan_.threads);
  const auto work = [&](std::size_t index, std::uint64_t task) {
    Worker& worker = workers[index];
    if (!worker.reader) {
      worker.reader.emplace(rows_->origin(), *dealing_, deals);
      worker.judge = judge_.worker(context, tally, groups);
    }
    worker.sums.assign(variants + 1, 0);
    worker.reader->read(task, [&](const engine::Piece& piece) { worker.judge(piece, worker.sums); });
    tally.add(worker.sums);
  };
  const engine::Tasks tasks{label, "blocks", dealing_->tasks(), plan_.threads};
  traits_.foreign ? run_tasks_here(context, tasks, work) : engine::run_tasks(context, tasks, work);
  record(tally.reduce(context.ranks()), repeats, groups);
}

void ImportanceCall::record(const algorithms::SwapTally::Result& measured, engine::Range repeats,
                            engine::Range groups) {
  if (measured.count == 0)
    throw Error(fmt::format("no row of {} has a label that the model knows", data_->name()));
  if (std::isnan(measured.baseline))
    throw Error(
        fmt::format("the AUC needs two classes or more, but the rows used of {} have one", data_->name()));
  const double scale = traits_.sum ? static_cast<double>(measured.count) : 1;
  result_.baseline = (traits_.negated ? -scale : scale) * measured.baseline + 0.0;
  result_.auc_error = std::max(result_.auc_error, measured.auc_error);
  const double* drop = measured.drops.data();
  for (std::uint64_t repeat = repeats.first; repeat < repeats.end; ++repeat) {
    for (std::uint64_t group = groups.first; group < groups.end; ++group)
      result_.importances(group, repeat) = scale * *drop++;
  }
}

}  // namespace mixtide::app
