#include <mixtide/metrics.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include <mixtide/algorithms/class_tally.hpp>
#include <mixtide/algorithms/metrics.hpp>
#include <mixtide/limits.hpp>

namespace mixtide {
namespace {

constexpr std::uint64_t streaming_format_version = 1;

/// Many classes share the memory of two.
algorithms::TallyDetail streaming_detail(std::size_t classes) {
  const std::size_t shares = std::bit_ceil(classes) / 2;
  const auto share = [&](std::size_t whole) { return std::max<std::size_t>(whole / shares, 256); };
  return {{share(algorithms::fine_ranking.cells), share(algorithms::fine_ranking.sketch)}};
}

void require_same_form(std::size_t columns, std::size_t earlier) {
  if (earlier == 0 || columns == earlier) return;
  throw Error(
      fmt::format("these rows have {} score(s) each, but the earlier ones have {}", columns, earlier));
}

/// The scores in each row of a batch that has rows.
std::size_t checked_columns(const StreamingMetrics::Batch& batch, std::size_t earlier) {
  const std::size_t rows = batch.labels.size();
  const std::size_t columns = rows > 0 ? batch.scores.size() / rows : 0;
  if (columns == 0 || columns * rows != batch.scores.size())
    throw Error(fmt::format("a batch has {} labels, but {} scores", rows, batch.scores.size()));
  if (columns > limits::components)
    throw Error(fmt::format("a row has {} scores, beyond the limit of {}", columns, limits::components));
  require_same_form(columns, earlier);
  const auto classes = static_cast<std::int32_t>(std::max<std::size_t>(columns, 2));
  const std::int32_t* labels = batch.labels.data();
  const double* scores = batch.scores.data();
  for (std::size_t row = 0; row < rows; ++row) {
    if (labels[row] >= 0 && labels[row] < classes) continue;
    throw Error(
        fmt::format("row {} of a batch has the label {}, but with {} score(s) a row, labels go from 0 to {}",
                    row, labels[row], columns, classes - 1));
  }
  for (std::size_t i = 0; i < rows * columns; ++i) {
    if (std::isnan(scores[i]))
      throw Error(fmt::format("row {} of a batch has a score that is NaN; leave such rows out", i / columns));
  }
  return columns;
}

/// Of one class against the rest. Its scores are the `column` of `columns`.
algorithms::Metrics measure_replayed(const StreamingMetrics::Replay& replay, std::int32_t target,
                                     std::size_t column, std::size_t columns, std::uint64_t memory) {
  const auto split = [&](const std::function<void(const algorithms::ScoreBatch&)>& visit) {
    std::vector<double> targets;
    std::vector<double> others;
    replay([&](const StreamingMetrics::Batch& batch) {
      if (batch.labels.empty() && batch.scores.empty()) return;
      checked_columns(batch, columns);
      for (std::size_t row = 0; row < batch.labels.size(); ++row) {
        (batch.labels[row] == target ? targets : others).push_back(batch.scores[row * columns + column]);
        if (row + 1 < batch.labels.size() && row % (1 << 16) > 0) continue;
        visit({targets, others});
        targets.clear();
        others.clear();
      }
    });
  };
  engine::Runtime runtime(memory, 1);
  engine::Job job{runtime};
  engine::Communicator alone;
  engine::Context context(job, alone);
  algorithms::MetricsOptions options;
  options.room = std::max<std::uint64_t>(memory / sizeof(algorithms::ScoreKey), 1);
  return algorithms::measure_scores(context, {"the series of batches", 0, {}, split}, options);
}

}  // namespace

struct StreamingMetrics::State {
  double threshold = 0;
  std::size_t columns = 0;  ///< 0 until there are rows.
  algorithms::ClassTally tally = {};
};

StreamingMetrics::StreamingMetrics(double threshold) : state_(std::make_unique<State>(State{threshold})) {
  if (std::isnan(threshold)) throw UsageError("the threshold is NaN");
}
StreamingMetrics::StreamingMetrics(StreamingMetrics&& other) noexcept = default;
StreamingMetrics& StreamingMetrics::operator=(StreamingMetrics&& other) noexcept = default;
StreamingMetrics::~StreamingMetrics() = default;

void StreamingMetrics::update(const Batch& batch) {
  if (batch.labels.empty() && batch.scores.empty()) return;
  const std::size_t columns = checked_columns(batch, state_->columns);
  if (state_->columns == 0) {
    const std::size_t classes = std::max<std::size_t>(columns, 2);
    state_->tally = algorithms::ClassTally(classes, streaming_detail(classes));
    state_->columns = columns;
  }
  state_->tally.add_scores(batch.labels, batch.scores, state_->threshold);
}

void StreamingMetrics::merge(const StreamingMetrics& other) {
  const State& theirs = *other.state_;
  if (&other == this) throw UsageError("metrics cannot be merged with themselves");
  if (theirs.threshold != state_->threshold) {
    throw UsageError(fmt::format("metrics with the thresholds {} and {} cannot be merged", state_->threshold,
                                 theirs.threshold));
  }
  if (theirs.columns == 0) return;
  require_same_form(theirs.columns, state_->columns);
  if (state_->columns == 0) {
    *state_ = theirs;
  } else {
    state_->tally.merge(theirs.tally);
  }
}

ClassMeasures StreamingMetrics::compute() const { return state_->tally.measures(); }

ClassMeasures StreamingMetrics::compute(const Replay& replay, std::uint64_t memory) const {
  std::vector<algorithms::RankingEstimate> estimates = state_->tally.estimates();
  for (std::size_t i = 0; i < estimates.size(); ++i) {
    algorithms::RankingEstimate& one = estimates[i];
    if (!(one.auc_error > 0 || one.eer_error > 0)) continue;
    const auto target = static_cast<std::int32_t>(state_->tally.classes() - estimates.size() + i);
    const algorithms::Metrics exact =
        measure_replayed(replay, target, state_->columns - estimates.size() + i, state_->columns, memory);
    if (exact.trials != one.trials) {
      throw Error(fmt::format(
          "the batches have {} rows, {} of them with the label {}, but the updates had {} and {}. "
          "Give the same rows again.",
          exact.trials.total(), exact.trials.targets, target, one.trials.total(), one.trials.targets));
    }
    const double far =
        static_cast<double>(exact.equal_error.false_alarms) / static_cast<double>(one.trials.non_targets);
    const double frr =
        static_cast<double>(exact.equal_error.misses) / static_cast<double>(one.trials.targets);
    one = {one.trials, exact.auc, 0, (far + frr) / 2, 0};
  }
  return state_->tally.measures(estimates);
}

std::vector<std::byte> StreamingMetrics::to_bytes() const {
  std::uint64_t version = streaming_format_version;
  engine::Archive archive;
  archive(version, state_->threshold, state_->columns, state_->tally);
  return archive.take();
}

StreamingMetrics StreamingMetrics::from_bytes(std::span<const std::byte> bytes) {
  engine::Archive archive(bytes);
  std::uint64_t version = 0;
  archive(version);
  if (version != streaming_format_version) {
    throw Error(fmt::format("these metrics have format version {}, but this mixtide reads {}", version,
                            streaming_format_version));
  }
  StreamingMetrics metrics;
  State& state = *metrics.state_;
  archive(state.threshold, state.columns, state.tally);
  if (state.tally.classes() != (state.columns == 1 ? 2 : state.columns))
    throw Error("these metrics are damaged");
  return metrics;
}

}  // namespace mixtide
