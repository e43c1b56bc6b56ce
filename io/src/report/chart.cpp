#include "chart.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace mixtide::io::report {
namespace {

std::string_view ink_class(Ink ink) {
  constexpr std::array names{"blue", "orange", "teal", "violet", "grey"};
  return names[static_cast<std::size_t>(ink)];
}

/// Percentages from the left and from the top.
double across(const Axis& axis, double value) { return 100 * std::clamp(axis.place(value), -10.0, 10.0); }
double down(const Axis& axis, double value) { return 100 - across(axis, value); }
bool in_plot(double percentage) { return percentage > -0.01 && percentage < 100.01; }

Html straight(std::string_view style, double x1, double y1, double x2, double y2) {
  return {fmt::format(R"(<line class="{}" x1="{:.2f}%" y1="{:.2f}%" x2="{:.2f}%" y2="{:.2f}%"/>)", style, x1,
                      y1, x2, y2)};
}

/// `shift` is in pixels.
Html caption(std::string_view style, Point place, Point shift, std::string_view label) {
  return element(fmt::format(R"(text class="{}" x="{:.2f}%" y="{:.2f}%" dx="{}" dy="{}")", style, place.x,
                             place.y, shift.x, shift.y),
                 label);
}

Html circle(std::string_view style, Point place, double radius, std::string_view hint) {
  return element(
      fmt::format(R"(circle class="{}" cx="{:.2f}%" cy="{:.2f}%" r="{}")", style, place.x, place.y, radius),
      element("title", hint));
}

}  // namespace

std::string Chart::path(const std::vector<Point>& points) const {
  std::string steps;
  std::string last;
  for (const Point& point : points) {
    std::string next = fmt::format("{:.2f} {:.2f}", across(x_, point.x), down(y_, point.y));
    if (next != last) steps += (steps.empty() ? "M" : "L") + next;
    last = std::move(next);
  }
  return steps;
}

void Chart::line(const std::vector<Point>& points, Ink ink) {
  paths_ += {fmt::format(R"(<path class="curve {}" d="{}"/>)", ink_class(ink), path(points))};
}

void Chart::dashed_line(const std::vector<Point>& points) {
  paths_ += {fmt::format(R"(<path class="rule" d="{}"/>)", path(points))};
}

void Chart::bars(double first_edge, double last_edge, const std::vector<double>& heights, Ink ink) {
  const double width = (last_edge - first_edge) / static_cast<double>(heights.size());
  std::vector<Point> outline{{first_edge, 0}};
  for (std::size_t i = 0; i < heights.size(); ++i) {
    outline.push_back({first_edge + static_cast<double>(i) * width, heights[i]});
    outline.push_back({first_edge + static_cast<double>(i + 1) * width, heights[i]});
  }
  outline.push_back({last_edge, 0});
  paths_ += {fmt::format(R"(<path class="area {}" d="{}"/>)", ink_class(ink), path(outline))};
}

void Chart::dot(Point point, Ink ink, std::string_view hint) {
  marks_ +=
      circle(fmt::format("dot {}", ink_class(ink)), {across(x_, point.x), down(y_, point.y)}, 3.5, hint);
}

void Chart::mark(Point point, Ink ink, std::string_view label, bool below) {
  const Point place{across(x_, point.x), down(y_, point.y)};
  if (!in_plot(place.x) || !in_plot(place.y)) return;
  const bool on_left = place.x > 70 || (below && place.x > 35);
  const double rise = place.y > 92 ? (below ? -22 : -7) : below ? 9 : 0;
  marks_ += circle(fmt::format("dot {}", ink_class(ink)), place, 5.5, label);
  marks_ += caption(fmt::format("label {}{}", ink_class(ink), on_left ? " end" : ""), place,
                    {on_left ? -14.0 : 14.0, rise}, label);
}

void Chart::vertical_rule(double x, std::string_view label) {
  const double place = across(x_, x);
  if (!in_plot(place)) return;
  marks_ += straight("rule", place, 0, place, 100);
  marks_ += caption(place > 55 ? "note end" : "note", {place, 0}, {place > 55 ? -6.0 : 6.0, 14}, label);
}

void Chart::horizontal_rule(double y, std::string_view label) {
  const double place = down(y_, y);
  if (!in_plot(place)) return;
  marks_ += straight("rule", 0, place, 100, place);
  marks_ += caption("note end", {100, place}, {-4, -6}, label);
}

void Chart::legend(std::string_view label, Ink ink) {
  legend_ += element("span", element(fmt::format(R"(i class="{}")", ink_class(ink)), "") + text(label));
}

Html Chart::grid() const {
  Html lines;
  for (const Tick& tick : x_.ticks) {
    const double x = across(x_, tick.value);
    lines += straight("grid", x, 0, x, 100) + caption("middle", {x, 100}, {0, 18}, tick.label);
  }
  for (const Tick& tick : y_.ticks) {
    const double y = down(y_, tick.value);
    lines += straight("grid", 0, y, 100, y) + caption("end", {0, y}, {-8, 4}, tick.label);
  }
  return lines + straight("base", 0, 100, 100, 100) + caption("middle", {50, 100}, {0, 38}, x_.title);
}

Html Chart::draw(std::string_view description, int height) const {
  std::size_t letters = 0;
  for (const Tick& tick : y_.ticks) {
    const auto count = std::ranges::count_if(tick.label, [](char c) { return (c & 0xc0) != 0x80; });
    letters = std::max(letters, static_cast<std::size_t>(count));
  }
  const Html plot = element(R"(svg class="paths" viewBox="0 0 100 100" preserveAspectRatio="none")", paths_);
  const Html picture = element(fmt::format(R"(svg role="img" aria-label="{}")", text(description).source),
                               grid() + plot + marks_);
  return element(R"(div class="above")",
                 element("span", y_.title) + element(R"(span class="legend")", legend_)) +
         element(fmt::format(R"(div class="plot" style="--letters:{};--height:{}px")", letters, height),
                 picture);
}

}  // namespace mixtide::io::report
