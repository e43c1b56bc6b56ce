#include "balancer.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace mixtide::engine {
namespace {

/// Shorter stretches measure mostly the operating system's time slices.
constexpr std::int64_t shortest_stretch_microseconds = 250'000;
constexpr double least_gain = 1.1;

/// Relative to the mean, which also stands for a rank that had nothing to do.
std::vector<double> speeds_of(std::span<const Balancer::Work> stretch) {
  std::vector<double> speeds;
  for (const Balancer::Work& work : stretch) {
    speeds.push_back(static_cast<double>(work.rows) / static_cast<double>(work.microseconds + 1));
  }
  const auto measured = std::ssize(speeds) - std::ranges::count(speeds, 0.0);
  const double total = std::accumulate(speeds.begin(), speeds.end(), 0.0);
  for (double& speed : speeds) speed = speed > 0 ? speed * static_cast<double>(measured) / total : 1;
  return speeds;
}

}  // namespace

Balancer::Balancer(const BlockLayout& layout, int ranks)
    : layout_(layout), stretch_(static_cast<std::size_t>(ranks)) {
  for (int rank = 0; rank < ranks; ++rank) starts_.push_back(layout.share(rank, ranks).first);
  starts_.push_back(layout.blocks());
}

bool Balancer::learn(std::span<const Work> pass) {
  for (std::size_t rank = 0; rank < stretch_.size(); ++rank) {
    stretch_[rank].rows += pass[rank].rows;
    stretch_[rank].microseconds += pass[rank].microseconds;
  }
  if (std::ranges::max(stretch_, {}, &Work::microseconds).microseconds < shortest_stretch_microseconds) {
    return false;
  }
  const std::vector<double> later = speeds_of(stretch_);
  const std::vector<double> earlier = std::exchange(earlier_speeds_, later);
  std::ranges::fill(stretch_, Work());
  if (earlier.empty()) return false;

  std::vector<double> both(later.size());
  std::ranges::transform(earlier, later, both.begin(), std::plus());
  const std::vector<std::uint64_t> starts = starts_for(both);
  const auto pays = [&](const std::vector<double>& speeds) {
    return pass_time(starts_, speeds) > least_gain * pass_time(starts, speeds);
  };
  if (!pays(earlier) || !pays(later)) return false;
  starts_ = starts;
  earlier_speeds_.clear();
  return true;
}

std::vector<std::uint64_t> Balancer::starts_for(const std::vector<double>& speeds) const {
  const double total = std::accumulate(speeds.begin(), speeds.end(), 0.0);
  const auto rows = static_cast<double>(layout_.first_row(layout_.blocks()));
  std::vector<std::uint64_t> starts;
  double before = 0;
  for (const double speed : speeds) {
    const auto row = static_cast<std::uint64_t>(rows * before / total);
    const std::uint64_t half_a_block = std::min<std::uint64_t>(row, layout_.block_rows() / 2);
    starts.push_back(layout_.blocks_starting_in({row - half_a_block, row}).first);
    before += speed;
  }
  starts.push_back(layout_.blocks());
  return starts;
}

double Balancer::pass_time(const std::vector<std::uint64_t>& starts,
                           const std::vector<double>& speeds) const {
  double longest = 0;
  for (std::size_t rank = 0; rank < speeds.size(); ++rank) {
    const std::uint64_t rows = layout_.first_row(starts[rank + 1]) - layout_.first_row(starts[rank]);
    longest = std::max(longest, static_cast<double>(rows) / speeds[rank]);
  }
  return longest;
}

}  // namespace mixtide::engine
