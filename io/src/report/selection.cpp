#include <mixtide/io/selection_report.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "chart.hpp"
#include "page.hpp"

namespace mixtide::io::report {
namespace {

using Series = std::vector<const CandidateReport*>;

constexpr std::size_t series_in_chart = 5;  // As many as there are inks.
constexpr std::size_t most_charts = 6;
constexpr std::size_t most_ranked = 20;

/// Those with a score, and the best one's series first.
std::vector<Series> series_of(const SelectionReport& report) {
  std::vector<Series> all;
  for (const CandidateReport& one : report.candidates) {
    if (!std::isfinite(one.score)) continue;
    if (all.empty() || all.back().front()->series != one.series) all.emplace_back();
    all.back().push_back(&one);
  }
  std::stable_partition(all.begin(), all.end(), [&](const Series& series) {
    return series.front()->series == report.candidates[report.best].series;
  });
  return all;
}

/// Numbers of components are evenly spaced, however they rise.
Axis component_axis(const std::map<std::size_t, double>& places) {
  const auto count = static_cast<double>(places.size());
  Axis axis{"components", [count](double place) { return (place + 0.5) / count; }, {}};
  const std::size_t step = places.size() / 11 + 1;
  for (const auto& [components, place] : places) {
    if (static_cast<std::size_t>(place) % step == 0)
      axis.ticks.push_back({place, std::to_string(components)});
  }
  return axis;
}

bool has_interval(const CandidateReport& one) { return std::isfinite(one.low) && std::isfinite(one.high); }

std::string with_interval(const CandidateReport& one) {
  return number(one.score, 6) +
         (has_interval(one) ? fmt::format(" ({} to {})", number(one.low, 6), number(one.high, 6)) : "");
}

std::string candidate_name(const CandidateReport& one) {
  return fmt::format("{}, {}", count_of(one.components, "component"), one.series);
}

Html criterion_card(const SelectionReport& report, std::span<const Series> shown) {
  std::map<std::size_t, double> places;
  double low = shown.front().front()->score;
  double high = low;
  for (const Series& series : shown) {
    for (const CandidateReport* one : series) {
      places[one->components] = 0;
      low = std::min(low, has_interval(*one) ? one->low : one->score);
      high = std::max(high, has_interval(*one) ? one->high : one->score);
    }
  }
  double next = 0;
  for (auto& place : places) place.second = next++;

  Chart chart(component_axis(places), linear_axis(report.criterion, low, high));
  const double cap = std::min(0.005 * next, 0.1);
  for (std::size_t i = 0; i < shown.size(); ++i) {
    const auto ink = static_cast<Ink>(i);
    const double shift =
        std::min(3 * cap, 0.15) * (static_cast<double>(i) - static_cast<double>(shown.size() - 1) / 2);
    std::vector<Point> curve;
    for (const CandidateReport* one : shown[i]) {
      const double x = places[one->components] + shift;
      curve.push_back({x, one->score});
      if (has_interval(*one)) {
        chart.line({{x - cap, one->low},
                    {x + cap, one->low},
                    {x, one->low},
                    {x, one->high},
                    {x - cap, one->high},
                    {x + cap, one->high}},
                   ink);
      }
      chart.dot(
          curve.back(), ink,
          fmt::format("{}: {}{}", candidate_name(*one), with_interval(*one), one->pruned ? ", pruned" : ""));
      if (one == &report.candidates[report.best]) chart.mark(curve.back(), ink, "best");
    }
    chart.line(curve, ink);
    chart.legend(shown[i].front()->series, ink);
  }
  return card(fmt::format("{} is better", report.lower_is_better ? "Lower" : "Higher"), report.intervals,
              chart.draw(report.criterion + " by the number of components", 340));
}

Html ranking_card(const SelectionReport& report) {
  Series ranked;
  for (const CandidateReport& one : report.candidates) ranked.push_back(&one);
  std::ranges::stable_sort(ranked, std::greater<>(), [&](const CandidateReport* one) {
    const double merit = one->judged == 0 ? 0 : (report.lower_is_better ? -one->score : one->score);
    return std::tuple(one->judged > 0 && !one->pruned, one->judged, merit);
  });
  std::vector<ReportEntry> entries;
  for (const CandidateReport* one : std::span(ranked).first(std::min(ranked.size(), most_ranked))) {
    entries.push_back(
        {candidate_name(*one) + (one->pruned ? "; pruned" : "") +
             (one->failed_fits > 0 ? fmt::format("; {} failed", count_of(one->failed_fits, "fit")) : ""),
         one->judged > 0 ? with_interval(*one) : "no score"});
  }
  return card("",
              ranked.size() > most_ranked ? fmt::format("The best {}; trials.csv has all.", most_ranked) : "",
              entry_list(entries));
}

Html selection_sections(const SelectionReport& report) {
  const CandidateReport& best = report.candidates[report.best];
  const auto pruned =
      static_cast<std::uint64_t>(std::ranges::count(report.candidates, true, &CandidateReport::pruned));
  Html summary = tile_row(tile("Best model", count_of(best.components, "component"), best.series, true) +
                          tile(report.criterion, number(best.score, 6),
                               has_interval(best) ? fmt::format("95 % interval {} to {}", number(best.low, 6),
                                                                number(best.high, 6))
                                                  : "") +
                          tile("Fits", grouped(report.fits),
                               "of " + count_of(report.candidates.size(), "candidate") +
                                   (pruned > 0 ? ", " + grouped(pruned) + " pruned" : "")));
  if (report.failed_fits > 0)
    summary += notice(
        fmt::format("{} failed. The first: {}", count_of(report.failed_fits, "fit"), report.first_error));

  const std::vector<Series> series = series_of(report);
  Html charts;
  const std::size_t shown = std::min(series.size(), most_charts * series_in_chart);
  for (std::size_t first = 0; first < shown; first += series_in_chart)
    charts +=
        criterion_card(report, std::span(series).subspan(first, std::min(series_in_chart, shown - first)));
  if (shown < series.size()) charts += notice(count_of(series.size() - shown, "more curve") + " not drawn.");
  return section("Result", summary) + section(report.criterion, charts) +
         section("Ranking", ranking_card(report));
}

}  // namespace
}  // namespace mixtide::io::report

namespace mixtide::io {

void write_report(const SelectionReport& selection, const OutputFile& file) {
  file.write(report::page({"select", "Model search", selection.title, selection.version, selection.facts},
                          report::selection_sections(selection)));
}

}  // namespace mixtide::io
