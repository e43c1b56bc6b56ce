#include "src/merging.hpp"

#include <algorithm>
#include <numeric>

#include <mixtide/engine/tasks.hpp>

#include "cpu/kernels.hpp"
#include "src/matrices.hpp"

namespace mixtide::algorithms {
namespace {

// The points are dealt into hands, and each is paired with its nearest in every hand. In its own hand that is
// itself, so they are dealt again.
constexpr std::size_t neighbour_hands = 8;
constexpr std::size_t neighbour_deals = 2;
constexpr std::size_t neighbour_task_rows = 256;

/// Collective. The ranks share the points.
std::vector<std::int64_t> nearest_in_hand(const Workspace& work, const Matrix& points, const Matrix& hand) {
  std::vector<std::int64_t> nearest(points.rows);
  engine::Communicator& ranks = work.context.ranks();
  const auto rank = static_cast<std::size_t>(ranks.rank());
  const auto size = static_cast<std::size_t>(ranks.size());
  const std::size_t tasks = ((points.rows - 1) / neighbour_task_rows + size - rank) / size;
  const std::size_t threads = std::clamp<std::size_t>(tasks, 1, work.data.threads());
  const auto kernel = cpu::make_cluster_kernel(
      {cpu::default_routines(), threads}, hand, Moments::none,
      [&](const RowScores& rows) { std::ranges::copy(rows.assignments, &nearest[rows.first_row]); });
  const auto assign = [&](std::size_t worker, std::uint64_t task) {
    const std::size_t first = (task * size + rank) * neighbour_task_rows;
    const engine::Block block =
        cpu::rows_of(as_block(points), first, std::min(neighbour_task_rows, points.rows - first));
    kernel->process(worker, {&block, 1});
  };
  if (threads == 1) {  // This may itself be a task, which must not wait for others.
    for (std::size_t task = 0; task < tasks; ++task) assign(0, task);
  } else {
    engine::run_local_tasks(work.context, tasks, threads, assign);
  }
  kernel->finish();
  ranks.sum(nearest);
  return nearest;
}

}  // namespace

std::vector<MergePair> neighbour_pairs(const Workspace& work, const Matrix& points, engine::Random random) {
  std::vector<MergePair> pairs;
  pairs.reserve(neighbour_deals * neighbour_hands * points.rows);
  for (std::size_t turn = 0; turn < neighbour_deals * neighbour_hands; ++turn) {
    const engine::Random deal = random.stream(turn / neighbour_hands);
    std::vector<std::uint32_t> members;
    Matrix hand;
    hand.values.reserve((points.rows / neighbour_hands + 1) * points.columns);
    for (std::size_t first = 0; first < points.rows; first += neighbour_hands) {
      const std::size_t member = first + (turn + deal.below(neighbour_hands, first)) % neighbour_hands;
      if (member >= points.rows) continue;
      members.push_back(static_cast<std::uint32_t>(member));
      append_row(hand, points.row(member));
    }
    if (members.empty()) continue;
    const std::vector<std::int64_t> nearest = nearest_in_hand(work, points, hand);
    for (std::uint32_t point = 0; point < points.rows; ++point) {
      const std::uint32_t other = members[static_cast<std::size_t>(nearest[point])];
      if (other != point) pairs.push_back({0, std::min(point, other), std::max(point, other)});
    }
  }
  return pairs;
}

Merged merge_cheapest(const engine::Context& context, std::size_t items, std::vector<MergePair> pairs,
                      std::size_t merges, const MergeRule& rule) {
  std::ranges::sort(pairs);
  pairs.erase(std::unique(pairs.begin(), pairs.end()), pairs.end());
  for (MergePair& pair : pairs) {
    context.check_cancelled();
    pair.cost = rule.cost(pair.low, pair.high);
  }
  std::ranges::make_heap(pairs, std::greater<>());

  Merged merged{std::vector<std::uint32_t>(items)};
  std::vector<std::uint32_t>& into = merged.into;
  std::iota(into.begin(), into.end(), 0U);
  const auto union_of = [&](std::uint32_t item) {
    while (into[item] != item) item = into[item] = into[into[item]];
    return item;
  };
  // Merging seldom makes a pair cheaper, so a cost is brought up to date only when its turn comes.
  while (merges > 0) {
    context.check_cancelled();
    std::ranges::pop_heap(pairs, std::greater<>());
    const MergePair stale = pairs.back();
    pairs.pop_back();
    const auto [low, high] = std::minmax({union_of(stale.low), union_of(stale.high)});
    if (low == high) continue;
    const double cost = rule.cost(low, high);
    if (cost > stale.cost) {
      pairs.push_back({cost, low, high});
      std::ranges::push_heap(pairs, std::greater<>());
      continue;
    }
    rule.join(low, high);
    into[high] = low;
    merged.dearest = std::max(merged.dearest, cost);
    --merges;
  }
  for (std::uint32_t item = 0; item < items; ++item) into[item] = union_of(item);
  return merged;
}

double squared_gap(std::span<const double> first, std::span<const double> second) {
  double square = 0;
  for (std::size_t d = 0; d < first.size(); ++d) square += (first[d] - second[d]) * (first[d] - second[d]);
  return square;
}

void keep_rows(Matrix& matrix, std::span<const std::uint32_t> kept) {
  for (std::size_t k = 0; k < kept.size(); ++k) {
    if (kept[k] != k) set_row(matrix, k, matrix.row(kept[k]));
  }
  matrix.rows = kept.size();
  matrix.values.resize(matrix.rows * matrix.columns);
}

engine::Need merging_need(std::size_t points, std::size_t columns) {
  const std::size_t hand = points / neighbour_hands + 1;
  engine::Need need = cpu::cluster_need({hand, columns, Moments::none}, neighbour_task_rows);
  need.bytes +=
      hand * columns * sizeof(double) + points * (neighbour_deals * neighbour_hands + 2) * sizeof(MergePair);
  return need;
}

}  // namespace mixtide::algorithms
