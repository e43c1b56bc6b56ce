#include "metrics_window.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace mixtide::algorithms {

ScoreWindow::ScoreWindow(std::span<const OpenCell> cells, std::span<ScoreKey> room)
    : cells_(cells), starts_{0}, filled_(2 * cells.size()) {
  lowest_.reserve(cells.size());
  starts_.reserve(2 * cells.size() + 1);
  for (const OpenCell& open : cells) {
    lowest_.push_back(open.cell.lowest);
    starts_.push_back(starts_.back() + open.cell.trials.targets);
    starts_.push_back(starts_.back() + open.cell.trials.non_targets);
  }
  keys_ = room.first(starts_.back());
}

void ScoreWindow::add(std::span<const double> scores, bool targets) {
  const ScoreKey least = lowest_.front();
  const ScoreKey most = cells_.back().cell.highest;
  // Many binary searches advance together, so that none waits for memory or on a branch.
  constexpr std::size_t together = 256;
  std::array<ScoreKey, together> keys;
  std::array<std::uint64_t, together> places;
  for (auto score = scores.begin(); score != scores.end();) {
    std::size_t count = 0;
    for (; score != scores.end() && count < together; ++score) {
      const ScoreKey key = key_of(*score);  // That of NaN lies beyond the infinities.
      keys[count] = key;
      count += static_cast<std::size_t>(key >= least) & static_cast<std::size_t>(key <= most);
    }
    places.fill(0);
    for (std::size_t span = lowest_.size(); span > 1; span -= span / 2) {
      const std::size_t half = span / 2;
      for (std::size_t i = 0; i < count; ++i) places[i] += half * (lowest_[places[i] + half] <= keys[i]);
    }
    // An atomic addition waits for earlier stores, so those come afterwards.
    std::size_t kept = 0;
    for (std::size_t i = 0; i < count; ++i) {
      if (keys[i] > cells_[places[i]].cell.highest) continue;
      const std::size_t index = 2 * places[i] + (targets ? 0 : 1);
      const std::uint64_t place = starts_[index] + filled_[index].fetch_add(1, std::memory_order_relaxed);
      if (place >= starts_[index + 1]) continue;
      __builtin_prefetch(&keys_[place]);
      places[kept] = place;
      keys[kept++] = keys[i];
    }
    for (std::size_t i = 0; i < kept; ++i) keys_[places[i]] = keys[i];
  }
}

// Each rank moves its scores behind those of the ranks before it and clears the rest, so a sum joins them.
bool ScoreWindow::complete(engine::Communicator& ranks) {
  std::vector<std::uint64_t> theirs(filled_.size());
  std::vector<std::uint64_t> placed(filled_.size());
  for (int rank = 0; rank < ranks.size(); ++rank) {
    std::ranges::copy(filled_, theirs.begin());
    ranks.broadcast(std::as_writable_bytes(std::span(theirs)), rank);
    for (std::size_t i = 0; i < placed.size(); ++i) {
      const std::span<ScoreKey> keys = part(i);
      const std::uint64_t end = placed[i] + theirs[i];
      if (end > keys.size()) return false;
      if (rank == ranks.rank() && theirs[i] < keys.size()) {
        std::memmove(keys.data() + placed[i], keys.data(), theirs[i] * sizeof(ScoreKey));
        std::ranges::fill(keys.first(placed[i]), 0);
        std::ranges::fill(keys.subspan(end), 0);
      }
      placed[i] = end;
    }
  }
  for (std::size_t i = 0; i < placed.size(); ++i) {
    if (placed[i] != part(i).size()) return false;
  }
  ranks.sum(keys_);
  return true;
}

void ScoreWindow::walk(std::size_t cell, RankingTally& tally) {
  std::span<ScoreKey> targets = part(2 * cell);
  std::span<ScoreKey> non_targets = part(2 * cell + 1);
  std::sort(targets.begin(), targets.end());
  std::sort(non_targets.begin(), non_targets.end());
  const auto front = [](std::span<ScoreKey> keys) { return keys.empty() ? INT64_MAX : keys.front(); };
  const auto take = [](std::span<ScoreKey>& keys, ScoreKey key) {
    std::size_t count = 0;
    while (count < keys.size() && keys[count] == key) ++count;
    keys = keys.subspan(count);
    return count;
  };
  RankingTally::Walk walk(tally, cells_[cell].below);
  while (!targets.empty() || !non_targets.empty()) {
    const ScoreKey key = std::min(front(targets), front(non_targets));
    walk.pass({key, key, {take(targets, key), take(non_targets, key)}});
  }
}

}  // namespace mixtide::algorithms
