// Measures from one reading.
#include <algorithm>
#include <atomic>
#include <cmath>

#include <mixtide/algorithms/metrics.hpp>
#include <mixtide/engine/tasks.hpp>

#include "metrics_loss.hpp"

namespace mixtide::algorithms {
namespace {

/// Sketches depend on the order of their scores. So each stretch of so many batches has its own, and those
/// are merged in the order of the stretches, whoever made them.
constexpr std::uint64_t stretch_batches = 64;

struct StretchSketches {
  RankSketch targets{fine_ranking.sketch};
  RankSketch non_targets{fine_ranking.sketch};
  void transfer(engine::Archive& archive) { archive(targets, non_targets); }
};

ScoreSummary fine_summary() {
  constexpr double any = std::numeric_limits<double>::infinity();
  return ScoreSummary(-any, any, fine_ranking.cells);
}

}  // namespace

engine::Needs estimate_needs(std::uint64_t batches, std::uint64_t batch_scores) {
  const std::uint64_t stretch =
      2 * RankSketch::bytes(fine_ranking.sketch, std::min(batches, stretch_batches) * batch_scores);
  // Another rank's stretch is briefly there twice.
  return {{"summaries of scores", 2 * fine_ranking.cells * sizeof(ScoreCell),
           fine_ranking.cells * ScoreSummary::bytes_per_cell},
          {"sketches of scores", 2 * RankSketch::bytes(fine_ranking.sketch, batches * batch_scores) + stretch,
           stretch}};
}

EstimatedMetrics estimate_scores(engine::Context& context, const ScoreSource& source, std::size_t threads) {
  engine::Communicator& ranks = context.ranks();
  threads = static_cast<std::size_t>(-ranks.max(-static_cast<std::int64_t>(threads)));
  std::vector<ScoreSummary> summaries(threads, fine_summary());
  std::atomic<std::int64_t> failed = 0;
  LogLoss loss;
  const auto read_stretch = [&](std::size_t worker, std::uint64_t first, StretchSketches& sketches) {
    for (std::uint64_t index = first; index < std::min(first + stretch_batches, source.batches); ++index) {
      context.check_cancelled();
      const ScoreBatch batch = source.read(worker, index);
      loss.add(batch);
      for (const bool targets : {true, false}) {
        const std::span<const double> scores = targets ? batch.targets : batch.non_targets;
        failed += std::ranges::count_if(scores, [](double score) { return std::isnan(score); });
        summaries[worker].add(scores, targets);
        (targets ? sketches.targets : sketches.non_targets).add(scores);
      }
    }
  };

  const engine::Stopwatch clock;
  StretchSketches all;
  const std::uint64_t round = stretch_batches * threads * static_cast<std::uint64_t>(ranks.size());
  for (std::uint64_t first = 0; first < source.batches; first += round) {
    context.progress({"evaluate", "pieces", first, source.batches, clock.seconds()});
    std::vector<StretchSketches> mine(threads);
    ranks.together([&] {
      engine::run_local_tasks(context, threads, threads, [&](std::size_t worker, std::uint64_t task) {
        const std::uint64_t place = task * static_cast<std::uint64_t>(ranks.size()) + ranks.rank();
        read_stretch(worker, first + place * stretch_batches, mine[task]);
      });
    });
    for (std::size_t task = 0; task < threads; ++task) {
      for (int rank = 0; rank < ranks.size(); ++rank) {
        StretchSketches next = rank == ranks.rank() ? std::move(mine[task]) : StretchSketches();
        ranks.share(next, rank);
        all.targets.merge(next.targets);
        all.non_targets.merge(next.non_targets);
      }
    }
  }
  context.progress({"evaluate", "pieces", source.batches, source.batches, clock.seconds()});

  loss.allreduce(ranks);
  const RankingEstimate ranking =
      estimate_ranking(cells_of_all(ranks, std::move(summaries)), all.targets, all.non_targets);
  return {ranking, static_cast<std::uint64_t>(ranks.sum(failed.load())), loss.cllr(ranking.trials)};
}

}  // namespace mixtide::algorithms
