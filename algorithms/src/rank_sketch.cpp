#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include <mixtide/algorithms/ranking.hpp>

namespace mixtide::algorithms {
namespace {

/// Digit by digit, which is several times as fast as by comparison.
void sort_score_keys(std::vector<ScoreKey>& keys) {
  constexpr std::size_t bits = 11;
  constexpr std::size_t digits = 6;
  const auto digit = [](ScoreKey key, std::size_t place) {
    return (static_cast<std::uint64_t>(key ^ INT64_MIN) >> (place * bits)) % (1 << bits);
  };
  std::vector<std::array<std::uint32_t, 1 << bits>> counts(digits);
  for (const ScoreKey key : keys) {
    for (std::size_t place = 0; place < digits; ++place) ++counts[place][digit(key, place)];
  }
  std::vector<ScoreKey> sorted(keys.size());
  for (std::size_t place = 0; place < digits; ++place) {
    if (counts[place][digit(keys[0], place)] == keys.size()) continue;
    std::uint32_t before = 0;
    for (std::uint32_t& count : counts[place]) before += std::exchange(count, before);
    for (const ScoreKey key : keys) sorted[counts[place][digit(key, place)]++] = key;
    keys.swap(sorted);
  }
}

}  // namespace

std::uint64_t RankSketch::bytes(std::size_t width, std::uint64_t most_scores) {
  // Besides its levels, one is being merged and halved.
  return width == 0 ? 0 : (std::bit_width(most_scores / width) + 4) * width * sizeof(ScoreKey);
}

inline void RankSketch::add_key(ScoreKey key) {
  levels_[0].push_back(key);
  if (levels_[0].size() < width_) return;
  sort_score_keys(levels_[0]);
  halve(0);
}

void RankSketch::add(std::span<const double> scores) {
  if (width_ == 0) return;
  if (levels_.empty()) levels_.emplace_back();
  for (const double score : scores) {
    if (!std::isnan(score)) add_key(key_of(score));
  }
}

void RankSketch::merge(const RankSketch& other) {
  if (other.levels_.empty()) return;
  if (levels_.empty()) levels_.emplace_back();
  over_ += other.over_;
  under_ += other.under_;
  for (const ScoreKey key : other.levels_[0]) add_key(key);
  for (std::size_t level = 1; level < other.levels_.size(); ++level) add_sorted(level, other.levels_[level]);
}

void RankSketch::add_sorted(std::size_t level, std::span<const ScoreKey> keys) {
  if (levels_.size() <= level) levels_.resize(level + 1);
  {
    std::vector<ScoreKey> both(levels_[level].size() + keys.size());
    std::ranges::merge(levels_[level], keys, both.begin());
    levels_[level].swap(both);
  }
  if (levels_[level].size() >= width_) halve(level);
}

// Keeping the lower of each pair counts at most one score too many below a threshold, and keeping the higher
// at most one too few.
void RankSketch::halve(std::size_t level) {
  std::vector<ScoreKey>& keys = levels_[level];
  const std::size_t side = over_ <= under_ ? 0 : 1;
  (side == 0 ? over_ : under_) += std::uint64_t{1} << level;
  std::vector<ScoreKey> kept(keys.size() / 2);
  for (std::size_t i = 0; i < kept.size(); ++i) kept[i] = keys[2 * i + side];
  keys.erase(keys.begin(), keys.begin() + 2 * std::ssize(kept));
  if (level > 0) keys = std::vector<ScoreKey>(keys);  // Gives the memory back.
  add_sorted(level + 1, kept);
}

}  // namespace mixtide::algorithms
