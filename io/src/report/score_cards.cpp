#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cards.hpp"
#include "chart.hpp"
#include "page.hpp"

namespace mixtide::io::report {
namespace {

/// Below the rate of one error in so many trials.
double lowest_rate(std::uint64_t trials) { return std::clamp(0.5 / static_cast<double>(trials), 7e-7, 0.01); }

/// Tied scores move both rates at once. Deciding them at random is a straight line, which these axes bend.
std::vector<Point> det_curve(const std::vector<ErrorRates>& rates) {
  std::vector<Point> curve;
  for (const ErrorRates& next : rates) {
    const Point last = curve.empty() ? Point{next.far, next.frr} : curve.back();
    const int parts = static_cast<int>(100 * std::min(last.x - next.far, next.frr - last.y));
    for (int i = 1; i < parts; ++i) {
      const double way = static_cast<double>(i) / parts;
      curve.push_back({std::lerp(last.x, next.far, way), std::lerp(last.y, next.frr, way)});
    }
    curve.push_back({next.far, next.frr});
  }
  return curve;
}

std::vector<double> percentages(const std::vector<std::uint64_t>& bins, std::uint64_t all) {
  std::vector<double> heights;
  heights.reserve(bins.size());
  for (const std::uint64_t bin : bins)
    heights.push_back(100 * static_cast<double>(bin) / static_cast<double>(all));
  return heights;
}

}  // namespace

Html det_card(std::span<const GroupReport> groups) {
  if (groups.empty()) return {};
  Point low{1, 1};
  double worst = 0;
  for (const GroupReport& group : groups) {
    low = {std::min(low.x, lowest_rate(group.non_targets)), std::min(low.y, lowest_rate(group.targets))};
    worst = std::max({worst, group.at_threshold.far, group.at_threshold.frr});
  }
  const double high = worst < 0.2 ? 0.8 : worst < 0.6 ? 0.9 : 0.995;
  Chart chart(probit_axis("False accepts (%)", low.x, high), probit_axis("False rejects (%)", low.y, high));
  chart.dashed_line({{std::max(low.x, low.y), std::max(low.x, low.y)}, {high, high}});
  const auto eer = [](const GroupReport& group) {
    return (group.at_threshold.far + group.at_threshold.frr) / 2;
  };
  const GroupReport& highest = *std::ranges::max_element(groups, {}, eer);
  for (const GroupReport& group : groups) {
    const Ink ink = &group == &groups.front() ? Ink::blue : Ink::violet;
    chart.line(det_curve(group.det), ink);
    chart.mark({eer(group), eer(group)}, ink, "EER " + percent(eer(group)), &group != &highest);
    if (groups.size() > 1) chart.legend(group.name, ink);
  }
  return card("Detection error trade-off",
              "Lower and further left is better. A rate of zero lies on the axis.",
              chart.draw("DET curve", 360));
}

Html score_card(const GroupReport& group) {
  if (group.target_bins.empty()) return {};
  const std::vector<double> targets = percentages(group.target_bins, group.targets);
  const std::vector<double> non_targets = percentages(group.non_target_bins, group.non_targets);
  const double tallest = std::max(std::ranges::max(targets), std::ranges::max(non_targets));
  // Scores that are all alike still get a bar that can be seen.
  const double size = std::max(std::fabs(group.first_edge), std::fabs(group.last_edge));
  const double widening = group.last_edge - group.first_edge > 1e-12 * size ? 0 : std::max(0.05, size / 1000);
  const double first = group.first_edge - widening;
  const double last = group.last_edge + widening;
  const double margin = widening > 0 ? 10 * widening : (last - first) / 50;

  Chart chart(linear_axis("Score", first - margin, last + margin, {.round_ends = false}),
              linear_axis("Share of their kind (%)", 0, 1.12 * tallest, {.round_ends = false}));
  chart.bars(first, last, non_targets, Ink::orange);
  chart.bars(first, last, targets, Ink::teal);
  chart.legend("non-targets", Ink::orange);
  chart.legend("targets", Ink::teal);
  chart.vertical_rule(group.threshold, "EER threshold " + number(group.threshold));

  const std::uint64_t hidden = group.targets + group.non_targets -
                               std::reduce(group.target_bins.begin(), group.target_bins.end()) -
                               std::reduce(group.non_target_bins.begin(), group.non_target_bins.end());
  const std::string remark = fmt::format(
      "{} and {}{}.", count_of(group.targets, "target"), count_of(group.non_targets, "non-target"),
      hidden > 0 ? fmt::format("; {} off the scale", grouped(hidden)) : "");
  return card("Scores of " + group.name, remark, chart.draw("Score distributions of " + group.name, 170));
}

}  // namespace mixtide::io::report
