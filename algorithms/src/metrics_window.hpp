#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "metrics_ranking.hpp"

namespace mixtide::algorithms {

struct OpenCell {
  ScoreCell cell;
  TrialCounts below;
};

/// Collects every score of some cells. Their counts are known, so each score goes straight to its cell's part
/// of one array: targets, then non-targets.
class ScoreWindow {
 public:
  /// Besides the scores.
  static constexpr std::size_t bytes_per_cell = 72;

  /// The cells ascend, and outlive the window. So does `room`, which must suffice for their scores.
  ScoreWindow(std::span<const OpenCell> cells, std::span<ScoreKey> room);

  /// Thread-safe. Ignores the scores of other cells.
  void add(std::span<const double> scores, bool targets);
  /// Collective. Gives every rank all scores. False if their counts are not those of the cells.
  bool complete(engine::Communicator& ranks);
  /// Sorts one cell and walks through it. Threads may take different cells.
  void walk(std::size_t cell, RankingTally& tally);

 private:
  std::span<ScoreKey> part(std::size_t index) const {
    return keys_.subspan(starts_[index], starts_[index + 1] - starts_[index]);
  }

  std::span<const OpenCell> cells_;
  std::vector<ScoreKey> lowest_;
  std::vector<std::uint64_t> starts_;  ///< Of the parts, two to a cell.
  std::vector<std::atomic<std::uint64_t>> filled_;
  std::span<ScoreKey> keys_;
};

}  // namespace mixtide::algorithms
