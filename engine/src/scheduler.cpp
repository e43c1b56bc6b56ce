#include "scheduler.hpp"

#include <algorithm>

namespace mixtide::engine {

std::vector<int> partners_of(int rank, int ranks) {
  std::vector<int> partners;
  for (int distance = 1; distance < ranks - 1; distance *= 2) partners.push_back((rank + distance) % ranks);
  if (ranks > 1) partners.push_back((rank + ranks - 1) % ranks);
  return partners;
}

Scheduler::Scheduler(const BlockLayout& layout, Range blocks, std::size_t batch_blocks,
                     const BlockSet* finished)
    : layout_(layout), batch_blocks_(batch_blocks), finished_(finished), left_(blocks) {}

Range Scheduler::first_unfinished(Range blocks) const {
  return finished_ != nullptr ? finished_->first_gap(blocks) : blocks;
}

Range Scheduler::next() {
  const std::lock_guard lock(mutex_);
  Range batch = first_unfinished(left_);
  batch.end = std::min(batch.end, batch.first + batch_blocks_);
  left_.first = batch.end;
  if (blocks_in_hand_ == 0) busy_ = {};
  blocks_in_hand_ += batch.size();
  return batch;
}

void Scheduler::finish(Range batch) {
  const std::lock_guard lock(mutex_);
  done_.insert(batch);
  blocks_done_ += batch.size();
  blocks_in_hand_ -= batch.size();
  if (blocks_in_hand_ == 0) earlier_seconds_ += busy_.seconds();
}

bool Scheduler::exhausted() const {
  const std::lock_guard lock(mutex_);
  return first_unfinished(left_).size() == 0;
}

Scheduler::Pace Scheduler::own_pace() const {
  if (blocks_done_ + blocks_in_hand_ == 0) return {};
  // Blocks in hand are half done on average. A rank that is stuck in one looks slower and slower.
  const double half = static_cast<double>(blocks_in_hand_) / 2;
  const double seconds = earlier_seconds_ + (blocks_in_hand_ > 0 ? busy_.seconds() : 0);
  const double each = seconds / (static_cast<double>(blocks_done_) + half);
  return {each, each * half};
}

Scheduler::Pace Scheduler::pace() const {
  const std::lock_guard lock(mutex_);
  return own_pace();
}

Range Scheduler::give(const Pace& other) {
  const std::lock_guard lock(mutex_);
  const Pace mine = own_pace();
  if (mine.seconds_per_block == 0) return {};
  std::vector<Range> runs;
  std::uint64_t count = 0;
  for (Range run = first_unfinished(left_); run.size() > 0; run = first_unfinished({run.end, left_.end})) {
    runs.push_back(run);
    count += run.size();
  }

  const double theirs = other.seconds_per_block > 0 ? other.seconds_per_block : mine.seconds_per_block;
  const double lead =
      static_cast<double>(count) * mine.seconds_per_block + mine.seconds_in_hand - other.seconds_in_hand;
  // Rounding down leaves a block where it is cached unless moving it clearly pays.
  auto wanted = static_cast<std::uint64_t>(
      std::clamp(lead / (mine.seconds_per_block + theirs), 0.0, static_cast<double>(count)));
  std::uint64_t cut = left_.end;
  for (; wanted > 0; runs.pop_back()) {
    const std::uint64_t part = std::min(wanted, runs.back().size());
    cut = runs.back().end - part;
    wanted -= part;
  }
  const Range given{std::min(layout_.first_cut_from(cut), left_.end), left_.end};
  if (first_unfinished(given).size() == 0) return {};
  left_.end = given.first;
  return given;
}

void Scheduler::take(Range blocks) {
  const std::lock_guard lock(mutex_);
  left_ = blocks;
}

double Scheduler::busy_seconds() const {
  const std::lock_guard lock(mutex_);
  return earlier_seconds_;
}

BlockSet Scheduler::done() const {
  const std::lock_guard lock(mutex_);
  return done_;
}

}  // namespace mixtide::engine
