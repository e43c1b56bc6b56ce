#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cards.hpp"
#include "chart.hpp"
#include "page.hpp"

namespace mixtide::io::report {
namespace {

/// At most as many as a chart has pixels, evenly spread, with the first and the last.
template <class Value>
std::vector<Value> thinned_out(const std::vector<Value>& values) {
  const std::size_t count = std::min<std::size_t>(values.size(), 1024);
  if (count == values.size()) return values;
  std::vector<Value> kept(count);
  for (std::size_t i = 0; i < count; ++i) kept[i] = values[i * (values.size() - 1) / (count - 1)];
  return kept;
}

}  // namespace

Html convergence_card(std::span<const double> scores, bool inertias) {
  std::vector<Point> points;
  for (std::size_t i = 0; i < scores.size(); ++i) {
    if (std::isfinite(scores[i])) points.push_back({static_cast<double>(i), scores[i]});
  }
  if (points.empty()) return {};
  const Point last = points.back();
  const auto [lowest, highest] = std::ranges::minmax(points, {}, &Point::y);
  const double margin = (highest.y - lowest.y) / 20;
  Chart chart(linear_axis("Iteration", 0, std::max(last.x, 1.0), {.round_ends = false, .whole = true}),
              linear_axis(inertias ? "Inertia" : "Mean log-likelihood per row", lowest.y - margin,
                          highest.y + margin));
  chart.line(thinned_out(points), Ink::blue);
  if (points.size() <= 40) {
    for (const Point& point : points) {
      chart.dot(point, Ink::blue, fmt::format("iteration {}: {}", point.x, number(point.y, 8)));
    }
  }
  std::string remark = number(last.y, 6) + " at the start, which was not updated.";
  if (points.size() > 1) {
    remark = fmt::format("{} after {}; the last gained {}.", number(last.y, 6),
                         count_of(scores.size() - 1, "iteration"),
                         number((inertias ? -1 : 1) * (last.y - points[points.size() - 2].y), 2));
  }
  return card("Convergence", remark,
              chart.draw(inertias ? "Inertia by iteration" : "Log-likelihood by iteration", 220));
}

Html occupancy_card(std::span<const double> weights, std::uint64_t rows) {
  if (weights.empty()) return {};
  const double whole = rows > 0 ? static_cast<double>(rows) : 100;
  std::vector<double> shares(weights.begin(), weights.end());
  for (double& share : shares) share *= whole;
  std::ranges::sort(shares, std::greater());
  const auto components = static_cast<double>(shares.size());

  Chart chart(linear_axis("Components, fullest first", 0, components, {.round_ends = false, .whole = true}),
              linear_axis(rows > 0 ? "Training rows" : "Weight (%)", 0, 1.05 * shares.front()));
  chart.bars(0, components, thinned_out(shares), Ink::blue);
  chart.horizontal_rule(whole / components, "even share");

  const auto shown = [&](double share) {
    if (rows == 0) return percent(share / whole);
    return share < 10 ? number(share, 2) : grouped(static_cast<std::uint64_t>(std::llround(share)));
  };
  std::string remark =
      fmt::format("{} with {} to {}{}.", count_of(shares.size(), "component"), shown(shares.back()),
                  shown(shares.front()), rows > 0 ? " of " + count_of(rows, "row") : "");
  const auto starved = std::ranges::count_if(shares, [](double share) { return share < 1; });
  if (rows > 0 && starved > 0) {
    remark += fmt::format(" {} {} less than one row.", grouped(static_cast<std::uint64_t>(starved)),
                          starved == 1 ? "has" : "have");
  }
  return card("Component occupancy", remark, chart.draw("Occupancy of each component", 220));
}

}  // namespace mixtide::io::report
