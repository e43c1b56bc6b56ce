#pragma once

#include <algorithm>
#include <cstddef>
#include <mutex>

#include <mixtide/engine/block.hpp>

namespace mixtide::engine {

/// Decides which blocks a rank takes next in a pass: its own, in order, less those already finished.
/// Thread-safe.
class Scheduler {
 public:
  /// `finished` may be null.
  Scheduler(Range blocks, std::size_t batch_blocks, BlockSet* finished)
      : left_(blocks), batch_blocks_(batch_blocks), finished_(finished) {}

  /// Empty once none is left.
  Range next() {
    const std::lock_guard lock(mutex_);
    Range batch = finished_ != nullptr ? finished_->first_gap(left_) : left_;
    batch.end = std::min(batch.end, batch.first + batch_blocks_);
    left_.first = batch.end;
    return batch;
  }

  void finish(Range batch) {
    const std::lock_guard lock(mutex_);
    if (finished_ != nullptr) finished_->insert(batch);
  }

 private:
  std::mutex mutex_;
  Range left_;
  std::size_t batch_blocks_;
  BlockSet* finished_;
};

}  // namespace mixtide::engine
