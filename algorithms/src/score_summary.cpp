#include <mixtide/algorithms/score_summary.hpp>

#include <algorithm>

namespace mixtide::algorithms {

TrialCounts count_trials(std::span<const ScoreCell> cells) {
  TrialCounts all;
  for (const ScoreCell& cell : cells) all = all + cell.trials;
  return all;
}

std::size_t ScoreSummary::home(ScoreKey key) const {
  constexpr std::uint64_t golden = 0x9e3779b97f4a7c15;
  const auto prefix = static_cast<std::uint64_t>(key >> ignored_bits_);
  return (prefix ^ (prefix >> 32)) * golden >> (64 - std::countr_zero(slots_.size()));
}

inline void ScoreSummary::place(const ScoreCell& cell) {
  for (std::size_t index = home(cell.lowest);; index = (index + 1) & (slots_.size() - 1)) {
    ScoreCell& slot = slots_[index];
    if (slot.trials.total() == 0) {
      slot = cell;
      ++used_;
      return;
    }
    if ((slot.lowest ^ cell.lowest) >> ignored_bits_ == 0) {
      slot = {std::min(slot.lowest, cell.lowest), std::max(slot.highest, cell.highest),
              slot.trials + cell.trials};
      return;
    }
  }
}

inline void ScoreSummary::insert(const ScoreCell& cell) {
  place(cell);
  if (2 * used_ > slots_.size()) make_room();
}

void ScoreSummary::add(std::span<const double> scores, bool targets) {
  constexpr std::size_t ahead = 12;
  const TrialCounts one = targets ? TrialCounts{1, 0} : TrialCounts{0, 1};
  for (std::size_t i = 0; i < scores.size(); ++i) {
    if (i + ahead < scores.size()) __builtin_prefetch(&slots_[home(key_of(scores[i + ahead]))]);
    if (scores[i] >= least_ && scores[i] <= most_) insert({key_of(scores[i]), key_of(scores[i]), one});
  }
}

void ScoreSummary::merge(int ignored_bits, std::span<const ScoreCell> cells) {
  if (ignored_bits > ignored_bits_) rebuild(ignored_bits, slots_.size(), unsorted_cells());
  for (const ScoreCell& cell : cells) insert(cell);
}

std::vector<ScoreCell> ScoreSummary::unsorted_cells() const {
  std::vector<ScoreCell> used;
  used.reserve(used_);
  for (const ScoreCell& slot : slots_) {
    if (slot.trials.total() > 0) used.push_back(slot);
  }
  return used;
}

std::vector<ScoreCell> ScoreSummary::cells() const {
  std::vector<ScoreCell> used = unsorted_cells();
  std::ranges::sort(used, {}, &ScoreCell::lowest);
  return used;
}

void ScoreSummary::transfer(engine::Archive& archive) {
  std::vector<ScoreCell> sorted = archive.loading() ? std::vector<ScoreCell>() : cells();
  archive(least_, most_, capacity_, ignored_bits_, sorted);
  if (!archive.loading()) return;
  if (capacity_ < 4 || !std::has_single_bit(capacity_) || sorted.size() > capacity_ || ignored_bits_ < 0 ||
      ignored_bits_ > 63)
    throw Error("a summary of scores is damaged");
  rebuild(ignored_bits_, std::bit_ceil(std::max<std::size_t>(2 * sorted.size(), 8)), sorted);
}

void ScoreSummary::make_room() {
  if (used_ <= capacity_) rebuild(ignored_bits_, 2 * slots_.size(), unsorted_cells());
  while (used_ > capacity_) rebuild(ignored_bits_ + 1, slots_.size(), unsorted_cells());
}

void ScoreSummary::rebuild(int ignored_bits, std::size_t slots, std::span<const ScoreCell> cells) {
  ignored_bits_ = ignored_bits;
  used_ = 0;
  if (slots != slots_.size()) slots_ = std::vector<ScoreCell>();  // The old table goes first.
  slots_.assign(slots, ScoreCell{});
  for (const ScoreCell& cell : cells) place(cell);
}

AucEstimate estimate_auc(std::span<const ScoreCell> cells) {
  __uint128_t half_wins = 0;
  __uint128_t undecided = 0;
  TrialCounts below;
  for (const ScoreCell& cell : cells) {
    const __uint128_t targets = cell.trials.targets;
    half_wins += targets * (2 * below.non_targets + cell.trials.non_targets);
    if (cell.mixed()) undecided += targets * cell.trials.non_targets;
    below = below + cell.trials;
  }
  const auto half_pairs = static_cast<double>(__uint128_t{2} * below.targets * below.non_targets);
  return {static_cast<double>(half_wins) / half_pairs, static_cast<double>(undecided) / half_pairs};
}

}  // namespace mixtide::algorithms
