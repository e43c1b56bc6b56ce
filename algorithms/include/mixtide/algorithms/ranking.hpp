#pragma once

#include <cstddef>
#include <cstdint>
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
  static constexpr std::size_t most_levels = 12;

  RankSketch() = default;
  /// `width` is even: how many scores fill a level.
  explicit RankSketch(std::size_t width) : width_(width) {}

  void add(std::span<const double> scores);
  void merge(const RankSketch& other);

  /// Below any threshold, it has the true number of scores within this.
  std::uint64_t slack() const;
  /// Level i is sorted, and each of its scores counts 2^i times.
  std::vector<std::vector<ScoreKey>> sorted_levels() const;

  void transfer(engine::Archive& archive) { archive(width_, levels_, halvings_); }

 private:
  void add_sorted(std::size_t level, std::span<const ScoreKey> keys);
  void halve(std::size_t level);

  std::size_t width_ = 0;
  std::vector<std::vector<ScoreKey>> levels_;  ///< All but the first are sorted.
  std::vector<std::uint64_t> halvings_;        ///< Of each level, in pairs: by their odd and even places.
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

/// AUC and EER in one pass. They come from a ScoreSummary, and so depend on the scores alone, unless that
/// leaves the AUC in doubt by more than `tolerance` and the sketches do better.
class Ranking {
 public:
  static constexpr double tolerance = 1e-4;
  /// At its peak, for up to `most_scores`.
  static std::uint64_t bytes(const RankingDetail& detail, std::uint64_t most_scores = UINT64_MAX);

  explicit Ranking(const RankingDetail& detail = {});

  /// No score is NaN.
  void add(std::span<const double> scores, bool targets);
  void merge(const Ranking& other);
  RankingEstimate estimate() const;

  void transfer(engine::Archive& archive) { archive(summary_, sketched_, targets_, non_targets_); }

 private:
  ScoreSummary summary_;
  bool sketched_;
  RankSketch targets_;
  RankSketch non_targets_;
};

}  // namespace mixtide::algorithms
