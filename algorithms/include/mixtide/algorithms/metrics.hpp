#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include <mixtide/algorithms/ranking.hpp>
#include <mixtide/engine/context.hpp>

/// Exact measures of a detector, for any number of scores. A trial is accepted at or above the threshold.
namespace mixtide::algorithms {

/// NaN is the score of a trial that failed.
struct ScoreBatch {
  std::span<const double> targets;
  std::span<const double> non_targets;
};

/// Scores in fixed batches, which any rank can read any number of times.
struct ScoreSource {
  std::string name;
  std::uint64_t batches = 0;
  /// Called side by side. A batch lasts until the same worker reads again.
  std::function<ScoreBatch(std::size_t worker, std::uint64_t batch)> read;
  /// In place of those two, for one rank: gives all scores in turn.
  std::function<void(const std::function<void(const ScoreBatch&)>&)> replay = {};
};

/// They add up to 1.
struct ErrorWeights {
  double false_alarm = 0.5;
  double miss = 0.5;
};

struct Decision {
  double threshold = 0;
  std::uint64_t false_alarms = 0;
  std::uint64_t misses = 0;
};

struct MetricsOptions {
  ErrorWeights weights;
  std::vector<double> thresholds;  ///< To count the errors at.
  std::size_t threads = 1;
  /// How many scores a rank may hold, the same on all. The fewer, the more often the source is read.
  std::uint64_t room = 0;
};

/// Without trials of both kinds, only the counts and the cells are set.
struct Metrics {
  TrialCounts trials;
  std::uint64_t failed = 0;
  Decision equal_error, least_cost, least_total_error;
  std::vector<Decision> at_thresholds;
  double auc = 0;
  double cllr = 0;
  std::vector<ScoreCell> cells;  ///< The summary of all scores.
};

/// Collective. The cells of all ranks' summaries together.
std::vector<ScoreCell> cells_of_all(engine::Communicator& ranks, std::vector<ScoreSummary> summaries);

/// What measure_scores() holds besides its room, at 8 bytes a score.
engine::Needs metrics_needs();

/// Collective. The result depends on the batches alone.
Metrics measure_scores(engine::Context& context, const ScoreSource& source, const MetricsOptions& options);

struct EstimatedMetrics {
  RankingEstimate ranking;
  std::uint64_t failed = 0;
  double cllr = 0;
};

/// What estimate_scores() holds, if a batch has at most `batch_scores`.
engine::Needs estimate_needs(std::uint64_t batches, std::uint64_t batch_scores);

/// Collective. Reads each batch once. The result depends on the batches and their order alone.
EstimatedMetrics estimate_scores(engine::Context& context, const ScoreSource& source, std::size_t threads);

/// The trials below some thresholds, from none to all: so many that straight lines between them trace the DET
/// curve into both tails.
std::vector<TrialCounts> det_points(std::span<const ScoreCell> cells);

struct ScoreHistogram {
  double first_edge = 0;
  double last_edge = 0;
  std::vector<TrialCounts> bins;
};
/// Leaves out infinite scores, and far outliers among each kind's outer hundredths.
ScoreHistogram score_histogram(std::span<const ScoreCell> cells);

}  // namespace mixtide::algorithms
