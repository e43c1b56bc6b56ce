#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include <mixtide/engine/archive.hpp>

namespace mixtide::algorithms {

/// A score other than NaN as an integer of the same order. Both zeros have one key.
using ScoreKey = std::int64_t;

constexpr ScoreKey flip_if_negative(std::int64_t bits) { return bits ^ ((bits >> 63) & INT64_MAX); }
constexpr ScoreKey key_of(double score) { return flip_if_negative(std::bit_cast<std::int64_t>(score + 0.0)); }
constexpr double score_of(ScoreKey key) { return std::bit_cast<double>(flip_if_negative(key)); }

struct TrialCounts {
  std::uint64_t targets = 0;
  std::uint64_t non_targets = 0;

  std::uint64_t total() const { return targets + non_targets; }
  TrialCounts operator+(const TrialCounts& more) const {
    return {targets + more.targets, non_targets + more.non_targets};
  }
  bool operator==(const TrialCounts&) const = default;
};

/// All the trials from one score to another, both of which occur.
struct ScoreCell {
  ScoreKey lowest = 0;
  ScoreKey highest = 0;
  TrialCounts trials;

  /// Whether it fails to tell the order of some target and some non-target.
  bool mixed() const { return lowest != highest && trials.targets > 0 && trials.non_targets > 0; }
};

TrialCounts count_trials(std::span<const ScoreCell> cells);

/// A histogram that needs no range or scale: scores share a cell if their keys agree in all but the last
/// bits, and as few bits are ignored as its cells allow. It therefore depends on the scores alone, not on
/// their order or on how summaries were merged, and it is exact for as many different scores as it has cells.
class ScoreSummary {
 public:
  /// The usual number of cells.
  static constexpr std::size_t capacity = 1 << 16;
  /// At its peak. It begins small.
  static constexpr std::size_t bytes_per_cell = 3 * sizeof(ScoreCell);
  static constexpr std::size_t bytes = capacity * bytes_per_cell;

  /// Takes the scores from `least` to `most`, and so no NaN. `cells` is a power of two from 4 on.
  explicit ScoreSummary(double least = -std::numeric_limits<double>::infinity(),
                        double most = std::numeric_limits<double>::infinity(), std::size_t cells = capacity)
      : least_(least), most_(most), capacity_(cells), slots_(8) {}

  void add(std::span<const double> scores, bool targets);
  /// Adds what another summary holds.
  void merge(int ignored_bits, std::span<const ScoreCell> cells);

  int ignored_bits() const { return ignored_bits_; }
  /// In ascending order.
  std::vector<ScoreCell> cells() const;

  void transfer(engine::Archive& archive);

 private:
  std::size_t home(ScoreKey key) const;
  void place(const ScoreCell& cell);
  void insert(const ScoreCell& cell);
  std::vector<ScoreCell> unsorted_cells() const;
  /// Enlarges the table, or else ignores more bits until the cells fit.
  void make_room();
  void rebuild(int ignored_bits, std::size_t slots, std::span<const ScoreCell> cells);

  double least_;
  double most_;
  std::size_t capacity_;
  int ignored_bits_ = 0;
  std::size_t used_ = 0;
  std::vector<ScoreCell> slots_;  ///< A hash table, at most half full; a free slot has no trials.
};

/// The area under the ROC curve lies within `error` of `value`.
struct AucEstimate {
  double value = 0;
  double error = 0;
};
AucEstimate estimate_auc(std::span<const ScoreCell> cells);

}  // namespace mixtide::algorithms
