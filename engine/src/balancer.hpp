#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <mixtide/engine/block.hpp>

namespace mixtide::engine {

/// Shares the blocks out among ranks, in contiguous ranges in proportion to their speed. Moving a range costs
/// cached blocks, so ranges move only if that would have paid in two stretches of time in a row. Every rank
/// keeps one and tells it the same, so all reach the same ranges.
class Balancer {
 public:
  /// What a rank did in a pass, and how long it was busy with that.
  struct Work {
    std::int64_t rows = 0;
    std::int64_t microseconds = 0;
  };

  /// The layout outlives it.
  Balancer(const BlockLayout& layout, int ranks);

  Range share(int rank) const { return {starts_[rank], starts_[rank + 1]}; }
  /// Takes each rank's work in a pass. True if the shares have changed.
  bool learn(std::span<const Work> pass);

 private:
  std::vector<std::uint64_t> starts_for(const std::vector<double>& speeds) const;
  double pass_time(const std::vector<std::uint64_t>& starts, const std::vector<double>& speeds) const;

  const BlockLayout& layout_;
  std::vector<std::uint64_t> starts_;  ///< Each rank's first block, and the end of the last one's.
  std::vector<Work> stretch_;
  std::vector<double> earlier_speeds_;
};

}  // namespace mixtide::engine
