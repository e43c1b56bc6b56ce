#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include <mixtide/engine/block.hpp>
#include <mixtide/engine/trace.hpp>

namespace mixtide::engine {

/// The ranks that `rank` may ask for blocks: about log2(ranks) of them, always the same.
std::vector<int> partners_of(int rank, int ranks);

/// Decides which blocks a rank takes next in a pass. It works through one range from the front, less the
/// blocks already finished, and may give the back of that range to a rank that would do it sooner.
/// Thread-safe.
class Scheduler {
 public:
  /// Of a rank as a whole, with all its threads.
  struct Pace {
    double seconds_per_block = 0;  ///< 0 if it has begun none.
    double seconds_in_hand = 0;    ///< For the blocks that it has begun.
  };

  /// `finished` may be null. It and the layout outlive the scheduler, unchanged.
  Scheduler(const BlockLayout& layout, Range blocks, std::size_t batch_blocks, const BlockSet* finished);

  /// Empty once none is left.
  Range next();
  void finish(Range batch);
  bool exhausted() const;

  Pace pace() const;
  /// Gives up as many blocks as make this rank and the other end together; perhaps none.
  Range give(const Pace& other);
  /// Only when exhausted.
  void take(Range blocks);

  /// The time during which some block was begun and not finished.
  double busy_seconds() const;
  BlockSet done() const;

 private:
  Range first_unfinished(Range blocks) const;
  Pace own_pace() const;

  const BlockLayout& layout_;
  std::size_t batch_blocks_;
  const BlockSet* finished_;

  mutable std::mutex mutex_;
  Range left_;
  BlockSet done_;
  std::uint64_t blocks_done_ = 0;
  std::uint64_t blocks_in_hand_ = 0;
  double earlier_seconds_ = 0;
  Stopwatch busy_;
};

}  // namespace mixtide::engine
