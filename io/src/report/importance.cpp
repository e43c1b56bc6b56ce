#include <mixtide/io/importance_files.hpp>

#include <fmt/format.h>

#include <algorithm>

#include "chart.hpp"
#include "page.hpp"

namespace mixtide::io::report {
namespace {

constexpr std::size_t bars_shown = 30;

constexpr std::string_view importance_style = R"css(
.mixtide .bar { display: grid; grid-template-columns: 3.2em minmax(6em, 1fr) 3fr 6.5em 6.5em; align-items: center;
  gap: 2px 12px; padding: 4px 0; border-top: 1px solid var(--line); font-size: 13.5px;
  font-variant-numeric: tabular-nums; overflow-wrap: anywhere; }
.mixtide .bar > :nth-child(n + 4) { text-align: right; }
.mixtide .bar > :is(:first-child, :last-child), .mixtide .bar.head { color: var(--soft); }
.mixtide .bar.head { border: 0; margin-top: 8px; font-size: 13.5px; }
.mixtide .bar .track { height: 14px; }
.mixtide .bar .track i { min-width: 1px; border-radius: 2px; }
.mixtide .bar .track u { position: absolute; top: 6px; height: 2px; background: var(--text); }
@media (max-width: 720px) {
  .mixtide .bar { grid-template-columns: 2.8em 1fr 6em 6em; gap: 2px 6px; }
  .mixtide .bar > :nth-child(3) { order: 1; grid-column: 2 / 5; }
}
)css";

/// The ends of the bars' common axis.
struct BarScale {
  double low = 0;
  double high = 0;

  std::string style(double from, double to) const {
    const double unit = high > low ? 100 / (high - low) : 0;
    return fmt::format(R"(style="left:{:.2f}%;width:{:.2f}%")", (std::min(from, to) - low) * unit,
                       std::abs(to - from) * unit);
  }
};

Html importance_bar(std::size_t place, const FeatureImportance& one, const BarScale& scale) {
  const Html marks =
      element(fmt::format(R"(i class="{}" {})", one.mean < 0 ? "orange" : "blue", scale.style(0, one.mean)),
              "") +
      element("u " + scale.style(one.mean - one.deviation, one.mean + one.deviation), "");
  return Html{"\n"} + element(R"(div class="bar")",
                              element("span", grouped(place + 1)) + element("span", one.name) +
                                  element(R"(div class="track")", marks) + element("span", number(one.mean)) +
                                  element("span", "\u00b1 " + number(one.deviation, 2)));
}

Html importance_bars(const ImportanceReport& report) {
  BarScale scale;
  for (const FeatureImportance& one : report.features)
    scale = {std::min(scale.low, one.mean - one.deviation), std::max(scale.high, one.mean + one.deviation)};
  const Html ends = element("span", number(scale.low, 3)) + element("span", number(scale.high, 3));
  Html shown = element(R"(div class="bar head")", element("span", "") +
                                                      element("span", report.grouped ? "Group" : "Feature") +
                                                      element(R"(span class="ends")", ends) +
                                                      element("span", "Importance") + element("span", "Std"));
  Html rest;
  for (std::size_t place = 0; place < report.features.size(); ++place)
    (place < bars_shown ? shown : rest) += importance_bar(place, report.features[place], scale);
  if (!rest.source.empty()) {
    shown += element("details",
                     element("summary", "The other " + grouped(report.features.size() - bars_shown)) + rest);
  }
  return card(
      "",
      fmt::format("By how much the {} {} when a {} is permuted: the mean over the repeats, and their "
                  "standard deviation.",
                  report.metric, report.rises ? "rises" : "falls", report.grouped ? "group" : "feature"),
      shown);
}

/// How many of the first have nine tenths of the sum of all importances above 0.
std::size_t count_that_matter(std::span<const FeatureImportance> features) {
  double total = 0;
  for (const FeatureImportance& one : features) total += std::max(one.mean, 0.0);
  std::size_t count = 0;
  for (double sum = 0; count < features.size() && sum < 0.9 * total; ++count) sum += features[count].mean;
  return count;
}

/// Where the importance ends, among more features than are shown at first.
Html importance_by_rank(const ImportanceReport& report) {
  const std::vector<FeatureImportance>& features = report.features;
  if (features.size() <= bars_shown) return {};
  std::vector<Point> points;
  for (const FeatureImportance& one : features)
    points.push_back({static_cast<double>(points.size() + 1), one.mean});
  Chart chart(
      linear_axis("Rank", 0, points.back().x, {.round_ends = false, .whole = true}),
      linear_axis("Importance", std::min(features.back().mean, 0.0), std::max(features[0].mean, 0.0)));
  chart.line(points, Ink::blue);
  for (std::size_t place = 0; place < bars_shown; ++place)
    chart.dot(points[place], Ink::blue, features[place].name);
  return card("", "", chart.draw("Importance by rank", 220));
}

}  // namespace
}  // namespace mixtide::io::report

namespace mixtide::io {

void write_importance_page(const ImportanceReport& report, const OutputFile& file) {
  using report::Html;
  const FeatureImportance& first = report.features.front();
  const Html tiles =
      report::tile("Greatest importance", report::number(first.mean), first.name, true) +
      report::tile("With nothing permuted", report::number(report.baseline, 6), report.metric) +
      report::tile("Nine tenths of all importance in",
                   report::grouped(report::count_that_matter(report.features)),
                   "of " + report::count_of(report.features.size(), report.grouped ? "group" : "feature"));
  const Html sections = report::section("Summary", report::tile_row(tiles)) +
                        report::section("Ranking", report::importance_bars(report)) +
                        report::section("All by rank", report::importance_by_rank(report));
  std::string page = report::page(
      {"importance", "Permutation importance", report.title, report.version, report.facts}, sections);
  file.write(page.insert(page.find("</style>"), report::importance_style));
}

}  // namespace mixtide::io
