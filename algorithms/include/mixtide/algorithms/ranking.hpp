#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include <mixtide/algorithms/score_summary.hpp>
#include <mixtide/engine/archive.hpp>

namespace mixtide::algorithms {

/// Stands for any number of scores by some of them, and knows how far that moves their ranks. Whenever a
/// level is full, it is sorted and every other score goes up to the next, where it counts twice (Manku,
/// Rajagopalan and Lindsay, 1998). Unlike a ScoreSummary it suits any scores, but depends on their order.
class RankSketch {
 public:
  /// At its peak.
  static std::uint64_t bytes(std::size_t width, std::uint64_t most_scores);

  RankSketch() = default;
  /// `width` is even: how many scores fill a level. Without one, it keeps nothing.
  explicit RankSketch(std::size_t width) : width_(width) {}

  /// Leaves out NaN.
  void add(std::span<const double> scores);
  void merge(const RankSketch& other);

  std::size_t width() const { return width_; }
  /// Below any threshold, it has the true number of scores within this.
  std::uint64_t slack() const { return over_ > under_ ? over_ : under_; }
  /// Each score of level i counts 2^i times. All levels but the first are sorted.
  const std::vector<std::vector<ScoreKey>>& levels() const { return levels_; }

  void transfer(engine::Archive& archive) { archive(width_, levels_, over_, under_); }

 private:
  void add_key(ScoreKey key);
  void add_sorted(std::size_t level, std::span<const ScoreKey> keys);
  void halve(std::size_t level);

  std::size_t width_ = 0;
  std::vector<std::vector<ScoreKey>> levels_;
  std::uint64_t over_ = 0;  ///< By how much it may count too many.
  std::uint64_t under_ = 0;
};

struct RankingDetail {
  /// Of the ScoreSummary; a power of two from 4 on. Up to so many different scores are measured exactly.
  std::size_t cells = ScoreSummary::capacity;
  std::size_t sketch = 0;  ///< The width of the RankSketches; 0 for none.
};

/// The exact values lie within the errors. All are NaN without trials of both kinds.
struct RankingEstimate {
  TrialCounts trials;
  double auc = 0;
  double auc_error = 0;
  double eer = 0;
  double eer_error = 0;
};

/// The finest detail in use: it bounds the AUC of 10^8 scores of any kind within 1e-4.
inline constexpr RankingDetail fine_ranking{1 << 17, 1 << 17};

/// Each measure comes from the cells, and so depends on the scores alone, unless those leave it in doubt (the
/// AUC by over 1e-4, the EER by over 2e-4) and the sketches do better.
RankingEstimate estimate_ranking(std::span<const ScoreCell> cells, const RankSketch& targets,
                                 const RankSketch& non_targets);

/// Gathers what estimate_ranking() needs.
class Ranking {
 public:
  explicit Ranking(const RankingDetail& detail = {})
      : summary_(-infinity, infinity, detail.cells), targets_(detail.sketch), non_targets_(detail.sketch) {}

  void add(std::span<const double> scores, bool targets);
  void merge(const Ranking& other);
  RankingEstimate estimate() const { return estimate_ranking(summary_.cells(), targets_, non_targets_); }

  void transfer(engine::Archive& archive) { archive(summary_, targets_, non_targets_); }

 private:
  static constexpr double infinity = std::numeric_limits<double>::infinity();

  ScoreSummary summary_;
  RankSketch targets_;
  RankSketch non_targets_;
};

}  // namespace mixtide::algorithms
