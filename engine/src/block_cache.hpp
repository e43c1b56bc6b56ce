#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include <mixtide/engine/budget.hpp>
#include <mixtide/engine/catalog.hpp>
#include <mixtide/engine/pages.hpp>

namespace mixtide::engine {

/// Keeps a fixed run of the blocks of a range, at first the leading ones. Passes are cyclic, so keeping the
/// most recent would never hit. Thread-safe.
class BlockCache {
 public:
  /// Takes what is left of the budget, up to the size of `blocks`.
  BlockCache(Budget& budget, Range blocks, std::size_t block_bytes);

  /// Serves another range, and keeps what it has of that. Only while no block is looked for.
  void move_to(Range blocks);

  std::uint64_t capacity() const;
  std::uint64_t size() const;
  bool wants(std::uint64_t block) const { return block - first_ < capacity(); }
  std::shared_ptr<Pages> find(std::uint64_t block) const;
  void keep(std::uint64_t block, std::shared_ptr<Pages> pages);

 private:
  void limit(std::uint64_t bytes);

  Budget& budget_;
  std::uint64_t first_;
  std::uint64_t block_footprint_;
  mutable std::mutex mutex_;
  std::uint64_t capacity_ = 0;
  std::vector<std::shared_ptr<Pages>> blocks_;
  Budget::Reservation
      reservation_;  ///< Last, so that the budget forgets this cache before the rest is destroyed.
};

}  // namespace mixtide::engine
