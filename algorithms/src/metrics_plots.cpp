#include <algorithm>
#include <cmath>
#include <numeric>

#include <mixtide/algorithms/metrics.hpp>

namespace mixtide::algorithms {
namespace {

/// Whether a count has moved by more than a fiftieth of its distance from the nearer end.
bool moved_visibly(std::uint64_t from, std::uint64_t to, std::uint64_t all) {
  return 50 * (to - from) > std::min(from, all - to);
}

/// The range of one kind of trial, without what lies far beyond its middle 98%.
std::pair<double, double> range_of_kind(std::span<const ScoreCell> cells, std::uint64_t TrialCounts::*kind) {
  const std::uint64_t all = count_trials(cells).*kind;
  const std::uint64_t tail = all / 100;
  double low = std::numeric_limits<double>::infinity();
  double high = -low;
  std::uint64_t below = 0;
  for (const ScoreCell& cell : cells) {
    if (cell.trials.*kind > 0 && below + cell.trials.*kind > tail && below < all - tail) {
      low = std::min(low, score_of(cell.lowest));
      high = score_of(cell.highest);
    }
    below += cell.trials.*kind;
  }
  std::pair range(low, high);
  const double margin = high / 2 - low / 2;
  for (const ScoreCell& cell : cells) {
    if (cell.trials.*kind == 0 || score_of(cell.lowest) < low - margin ||
        score_of(cell.highest) > high + margin)
      continue;
    range = {std::min(range.first, score_of(cell.lowest)), std::max(range.second, score_of(cell.highest))};
  }
  return range;
}

}  // namespace

std::vector<TrialCounts> det_points(std::span<const ScoreCell> cells) {
  const TrialCounts all = count_trials(cells);
  std::vector<TrialCounts> points(1);
  TrialCounts below;
  for (const ScoreCell& cell : cells) {
    const TrialCounts next = below + cell.trials;
    const TrialCounts last = points.back();
    const bool straight = next.targets == last.targets || next.non_targets == last.non_targets;
    if (below != last && !straight &&
        (moved_visibly(last.targets, next.targets, all.targets) ||
         moved_visibly(last.non_targets, next.non_targets, all.non_targets))) {
      points.push_back(below);
    }
    below = next;
  }
  points.push_back(all);
  return points;
}

ScoreHistogram score_histogram(std::span<const ScoreCell> cells) {
  // Beyond this, the width of an axis would overflow.
  const auto plottable = [](ScoreKey key) { return std::fabs(score_of(key)) < 1e300; };
  while (!cells.empty() && !plottable(cells.front().lowest)) cells = cells.subspan(1);
  while (!cells.empty() && !plottable(cells.back().highest)) cells = cells.first(cells.size() - 1);
  if (cells.empty()) return {};

  const auto targets = range_of_kind(cells, &TrialCounts::targets);
  const auto non_targets = range_of_kind(cells, &TrialCounts::non_targets);
  ScoreHistogram histogram{std::min(targets.first, non_targets.first),
                           std::max(targets.second, non_targets.second)};
  const TrialCounts all = count_trials(cells);
  const double fewer = static_cast<double>(std::min(all.targets, all.non_targets));
  const double bins = std::clamp(std::floor(2.5 * std::sqrt(fewer)), 20.0, 80.0);
  const double width = histogram.last_edge - histogram.first_edge;
  histogram.bins.resize(width > 0 ? static_cast<std::size_t>(bins) : 1);
  for (const ScoreCell& cell : cells) {
    const double score = std::midpoint(score_of(cell.lowest), score_of(cell.highest));
    if (score < histogram.first_edge || score > histogram.last_edge) continue;
    const double place = width > 0 ? std::min((score - histogram.first_edge) / width * bins, bins - 1) : 0;
    TrialCounts& bin = histogram.bins[static_cast<std::size_t>(place)];
    bin = bin + cell.trials;
  }
  return histogram;
}

}  // namespace mixtide::algorithms
