#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include <mixtide/algorithms/kernels.hpp>
#include <mixtide/engine/random.hpp>

/// Agglomeration of centres or components that compares only neighbours, so that it scales to a large K.
namespace mixtide::algorithms {

/// Two that might be merged.
struct MergePair {
  double cost = 0;
  std::uint32_t low = 0;
  std::uint32_t high = 0;
  auto operator<=>(const MergePair&) const = default;  // NOLINT(modernize-use-nullptr): the implied 0
};

/// Collective. Pairs each point with a dozen near ones, which lack the very nearest once in 64 times. It
/// costs as much as assigning each point to the nearest of all, twice.
std::vector<MergePair> neighbour_pairs(const Workspace& work, const Matrix& points, engine::Random random);

struct MergeRule {
  std::function<double(std::size_t, std::size_t)> cost;
  /// The first becomes the union of both.
  std::function<void(std::size_t, std::size_t)> join;
};

struct Merged {
  std::vector<std::uint32_t> into;  ///< For each item, the lowest that it is now one with.
  double dearest = 0;               ///< The greatest cost that was paid.
};

/// Joins the cheapest pair `merges` times. A union inherits the pairs of its parts, so the pairs must include
/// that many that form no cycle.
Merged merge_cheapest(const engine::Context& context, std::size_t items, std::vector<MergePair> pairs,
                      std::size_t merges, const MergeRule& rule);

double squared_gap(std::span<const double> first, std::span<const double> second);
/// Drops all rows but these, which ascend.
void keep_rows(Matrix& matrix, std::span<const std::uint32_t> kept);

/// What pairing and merging hold for so many points.
engine::Need merging_need(std::size_t points, std::size_t columns);

}  // namespace mixtide::algorithms
