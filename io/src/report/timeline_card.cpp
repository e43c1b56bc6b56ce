#include <fmt/format.h>

#include <algorithm>

#include <mixtide/engine/budget.hpp>

#include "cards.hpp"
#include "page.hpp"

namespace mixtide::io::report {
namespace {

/// A bar from `start` over `length`, on a track that stands for `whole`.
Html track(double start, double length, double whole, std::string_view ink) {
  const double scale = whole > 0 ? 100 / whole : 0;
  const std::string bar =
      fmt::format(R"(i class="{}" style="left:{:.2f}%;width:{:.2f}%")", ink, start * scale, length * scale);
  return element(R"(div class="track")", element(bar, ""));
}

}  // namespace

Html timeline_card(std::span<const StageReport> stages, std::uint64_t memory_cap) {
  if (stages.empty()) return {};
  std::vector<StageReport> in_order(stages.begin(), stages.end());
  std::ranges::stable_sort(in_order, {}, &StageReport::start);
  double end = 0;
  std::uint64_t peak = 0;
  for (const StageReport& stage : stages) {
    end = std::max(end, stage.start + stage.seconds);
    peak = std::max(peak, stage.peak_bytes);
  }
  const auto most = static_cast<double>(std::max(peak, memory_cap));

  Html rows =
      element(R"(div class="stage head")",
              element("span", "Stage") +
                  element(R"(span class="ends")", element("span", "0 s") + element("span", duration(end))) +
                  element("span", "Time") + element("span", peak > 0 && memory_cap > 0 ? "Of the cap" : "") +
                  element("span", "Memory"));
  for (const StageReport& stage : in_order) {
    Html cells = element("span", stage.name) +
                 track(stage.start, stage.seconds, end, stage.reused ? "grey" : "blue") +
                 element("span", stage.reused ? "reused" : duration(stage.seconds));
    if (stage.peak_bytes > 0) {
      const bool beyond = memory_cap > 0 && stage.peak_bytes > memory_cap;
      cells += track(0, static_cast<double>(stage.peak_bytes), most, beyond ? "orange" : "teal") +
               element("span", engine::format_bytes(stage.peak_bytes));
    }
    rows += element(stage.reused ? R"(div class="stage reused")" : R"(div class="stage")", cells);
  }

  std::string title = duration(end);
  if (peak > 0) title += ", at most " + engine::format_bytes(peak);
  if (peak > 0 && memory_cap > 0) title += " of " + engine::format_bytes(memory_cap);
  return card(title, "Stages may overlap. Memory is the resident peak of the largest process.", rows);
}

}  // namespace mixtide::io::report
