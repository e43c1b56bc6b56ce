#include <mixtide/algorithms/metrics.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include <mixtide/engine/tasks.hpp>

#include "metrics_loss.hpp"
#include "metrics_window.hpp"

namespace mixtide::algorithms {
namespace {

/// The first reading gives a summary. Later ones fetch the scores of those cells that the summary leaves in
/// doubt, as many cells at a time as there is room for. A cell too large for that gets a summary of its own.
class ScoreMeasurement {
 public:
  ScoreMeasurement(engine::Context& context, const ScoreSource& source, const MetricsOptions& options)
      : context_(context), ranks_(context.ranks()), source_(source), options_(options) {}

  Metrics run() {
    Metrics metrics = read_first();
    if (metrics.trials.targets == 0 || metrics.trials.non_targets == 0) return metrics;
    const AucEstimate auc = estimate_auc(metrics.cells);
    context_.detail(
        fmt::format("{}: after one reading, the AUC is {} within {}", source_.name, auc.value, auc.error));

    RankingTally total(metrics.cells, options_.weights);
    tallies_.assign(options_.threads, {total});
    room_size_ = std::min(options_.room, metrics.trials.total());
    room_ = std::make_unique_for_overwrite<ScoreKey[]>(room_size_);
    settle(cells_to_open(metrics.cells, {}, total), total);

    for (std::size_t i = 1; i < tallies_.size(); ++i) tallies_[0].tally.merge(tallies_[i].tally);
    for (const RankingTally& part : ranks_.gather(tallies_[0].tally)) total.merge(part);
    total.conclude(metrics);
    context_.detail(fmt::format("{}: readings: {}", source_.name, readings_));
    return metrics;
  }

 private:
  using Visit = std::function<void(std::size_t worker, const ScoreBatch&)>;

  struct alignas(64) WorkersTally {
    RankingTally tally;
  };

  void read(const Visit& visit) {
    const std::string label = ++readings_ == 1 ? "evaluate" : fmt::format("evaluate, reading {}", readings_);
    if (source_.replay) {
      source_.replay([&](const ScoreBatch& batch) { visit(0, batch); });
      return;
    }
    engine::run_tasks(
        context_, {label, "pieces", source_.batches, options_.threads},
        [&](std::size_t worker, std::uint64_t batch) { visit(worker, source_.read(worker, batch)); });
  }

  std::vector<ScoreCell> summarise(double least, double most, const Visit& also = {}) {
    std::vector<ScoreSummary> summaries;
    for (std::size_t i = 0; i < options_.threads; ++i) summaries.emplace_back(least, most);
    read([&](std::size_t worker, const ScoreBatch& batch) {
      summaries[worker].add(batch.targets, true);
      summaries[worker].add(batch.non_targets, false);
      if (also) also(worker, batch);
    });
    return cells_of_all(ranks_, std::move(summaries));
  }

  Metrics read_first() {
    const std::vector<double>& thresholds = options_.thresholds;
    // The failed trials; then, for each threshold, the accepted targets and non-targets.
    std::vector<std::atomic<std::int64_t>> counts(1 + 2 * thresholds.size());
    LogLoss loss;
    Metrics metrics;
    constexpr double infinity = std::numeric_limits<double>::infinity();
    metrics.cells = summarise(-infinity, infinity, [&](std::size_t /*worker*/, const ScoreBatch& batch) {
      loss.add(batch);
      std::size_t kind = 0;
      for (const std::span<const double> scores : {batch.targets, batch.non_targets}) {
        counts[0] += std::ranges::count_if(scores, [](double score) { return std::isnan(score); });
        for (std::size_t i = 0; i < thresholds.size(); ++i) {
          const auto accepted = [threshold = thresholds[i]](double score) { return score >= threshold; };
          counts[1 + 2 * i + kind] += std::ranges::count_if(scores, accepted);
        }
        ++kind;
      }
    });
    loss.allreduce(ranks_);
    const auto sum = [&](std::size_t i) { return static_cast<std::uint64_t>(ranks_.sum(counts[i].load())); };
    metrics.trials = count_trials(metrics.cells);
    metrics.failed = sum(0);
    metrics.cllr = loss.cllr(metrics.trials);
    for (std::size_t i = 0; i < thresholds.size(); ++i) {
      metrics.at_thresholds.push_back(
          {thresholds[i], sum(2 + 2 * i), metrics.trials.targets - sum(1 + 2 * i)});
    }
    return metrics;
  }

  static std::vector<OpenCell> cells_to_open(std::span<const ScoreCell> cells, TrialCounts below,
                                             RankingTally& total) {
    std::vector<OpenCell> open;
    open.reserve(cells.size());
    RankingTally::Walk walk(total, below);
    for (const ScoreCell& cell : cells) {
      if (total.must_open(cell, walk.below())) open.push_back({cell, walk.below()});
      walk.pass(cell);
    }
    return open;
  }

  void settle(std::vector<OpenCell> open, RankingTally& total) {
    std::vector<OpenCell> large;
    while (true) {
      const auto too_large = [&](const OpenCell& one) { return one.cell.trials.total() > room_size_; };
      std::ranges::copy_if(open, std::back_inserter(large), too_large);
      std::erase_if(open, too_large);
      sort_cells(open);
      if (large.empty()) return;
      open = std::vector<OpenCell>();
      const OpenCell next = large.back();
      large.pop_back();
      const std::vector<ScoreCell> cells = summarise(score_of(next.cell.lowest), score_of(next.cell.highest));
      require_unchanged(count_trials(cells) == next.cell.trials);
      open = cells_to_open(cells, next.below, total);
    }
  }

  void sort_cells(std::span<const OpenCell> open) {
    while (!open.empty()) {
      std::size_t count = 0;
      for (std::uint64_t scores = 0; count < open.size(); ++count) {
        scores += open[count].cell.trials.total();
        if (scores > room_size_) break;
      }
      ScoreWindow window(open.first(count), {room_.get(), room_size_});
      read([&](std::size_t /*worker*/, const ScoreBatch& batch) {
        window.add(batch.targets, true);
        window.add(batch.non_targets, false);
      });
      require_unchanged(window.complete(ranks_));
      const std::size_t tasks = std::min<std::size_t>(count, 1024);
      engine::run_tasks(context_, {"evaluate, sorting", "ranges", tasks, options_.threads},
                        [&](std::size_t worker, std::uint64_t task) {
                          for (std::size_t i = task; i < count; i += tasks)
                            window.walk(i, tallies_[worker].tally);
                        });
      open = open.subspan(count);
    }
  }

  void require_unchanged(bool same) const {
    if (!same)
      throw Error(source_.name + ": it changed while it was being read; run this again once it is complete");
  }

  engine::Context& context_;
  engine::Communicator& ranks_;
  const ScoreSource& source_;
  const MetricsOptions& options_;
  std::vector<WorkersTally> tallies_;  ///< Of the cells that this rank has sorted.
  std::unique_ptr<ScoreKey[]> room_;   ///< Its pages are first touched when they are needed.
  std::size_t room_size_ = 0;
  std::size_t readings_ = 0;
};

}  // namespace

std::vector<ScoreCell> cells_of_all(engine::Communicator& ranks, std::vector<ScoreSummary> summaries) {
  ScoreSummary& all = summaries.front();
  for (; summaries.size() > 1; summaries.pop_back())
    all.merge(summaries.back().ignored_bits(), summaries.back().cells());
  const auto bits = static_cast<int>(ranks.max(all.ignored_bits()));
  const std::vector<ScoreCell> mine = all.cells();
  for (int rank = 0; rank < ranks.size() && ranks.size() > 1; ++rank) {
    std::vector<ScoreCell> theirs = mine;
    theirs.resize(static_cast<std::size_t>(ranks.max(rank == ranks.rank() ? std::ssize(mine) : 0)));
    ranks.broadcast(std::as_writable_bytes(std::span(theirs)), rank);
    if (rank != ranks.rank()) all.merge(bits, theirs);
  }
  return ranks.size() > 1 ? all.cells() : mine;
}

engine::Needs metrics_needs() {
  // The result's cells, and either a window with its cells or two summaries' cells on their way.
  constexpr std::size_t per_cell = sizeof(ScoreCell) + sizeof(OpenCell) + ScoreWindow::bytes_per_cell;
  return {{"summaries of scores", per_cell * ScoreSummary::capacity, ScoreSummary::bytes}};
}

Metrics measure_scores(engine::Context& context, const ScoreSource& source, const MetricsOptions& options) {
  return ScoreMeasurement(context, source, options).run();
}

}  // namespace mixtide::algorithms
