#include "figures.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include <mixtide/engine/budget.hpp>

namespace mixtide::cli {
namespace {

using Json = nlohmann::ordered_json;

struct AsJson {
  template <class Value>
  Json operator()(const Value& value) const {
    return value;
  }
  Json operator()(Figures::Bytes bytes) const { return bytes.count; }
  Json operator()(const std::vector<Reservation>& reservations) const {
    Json list = Json::array();
    for (const Reservation& one : reservations) list.push_back({{"name", one.name}, {"bytes", one.bytes}});
    return list;
  }
  Json operator()(const Figures::Lines& list) const { return list.lines; }
  Json operator()(const std::vector<GpuPlan>& plans) const {
    Json list = Json::array();
    for (const GpuPlan& plan : plans) {
      list.push_back(
          {{"card", plan.card}, {"memory_bytes", plan.memory}, {"reservations", (*this)(plan.reservations)}});
    }
    return list;
  }
};

struct AsText {
  std::string next_line;  ///< A line break, and blanks up to the values' column.

  std::string operator()(bool value) const { return value ? "yes" : "no"; }
  std::string operator()(std::uint64_t value) const { return std::to_string(value); }
  std::string operator()(double value) const { return fmt::format("{:.10g}", value); }
  std::string operator()(Figures::Bytes bytes) const { return engine::format_bytes(bytes.count); }
  std::string operator()(const std::string& text) const { return text; }
  std::string operator()(const std::vector<double>& list) const {
    return fmt::format("{:.6g}", fmt::join(list, " "));
  }
  std::string operator()(const std::vector<std::string>& list) const {
    return fmt::format("{}", fmt::join(list, ", "));
  }
  std::string operator()(const Figures::Counts& list) const {
    return fmt::format("{}", fmt::join(list, " "));
  }
  std::string operator()(const std::vector<Figures::Counts>& table) const {
    std::size_t width = 1;
    for (const Figures::Counts& row : table) {
      for (const std::uint64_t count : row) width = std::max(width, std::to_string(count).size());
    }
    Figures::Lines rows;
    for (const Figures::Counts& row : table) {
      std::string& line = rows.lines.emplace_back();
      for (const std::uint64_t count : row)
        line += fmt::format("{:>{}}", count, width + (line.empty() ? 0 : 1));
    }
    return (*this)(rows);
  }
  std::string operator()(const std::vector<Reservation>& reservations) const {
    std::string lines;
    std::uint64_t total = 0;
    for (const Reservation& one : reservations) {
      lines += fmt::format("\n  {:>9}  {}", engine::format_bytes(one.bytes), one.name);
      total += one.bytes;
    }
    return engine::format_bytes(total) + lines;
  }
  std::string operator()(const Figures::Lines& list) const {
    return list.lines.empty() ? "none" : fmt::format("{}", fmt::join(list.lines, next_line));
  }
  std::string operator()(const std::vector<GpuPlan>& plans) const {
    Figures::Lines cards;
    for (const GpuPlan& plan : plans) {
      cards.lines.push_back(fmt::format("{}, of {}: {}", plan.card, engine::format_bytes(plan.memory),
                                        (*this)(plan.reservations)));
    }
    return (*this)(cards);
  }
  std::string operator()(const Provenance& provenance) const {
    std::string lines = provenance.empty() ? "none" : "";
    for (const auto& [name, value] : provenance) lines += fmt::format("\n  {} = {}", name, value);
    return lines;
  }
};

/// "peak_memory_bytes" reads "peak memory", since the value brings its own unit.
std::string label(std::string key) {
  if (key.ends_with("_bytes")) key.resize(key.rfind('_'));
  std::replace(key.begin(), key.end(), '_', ' ');
  return key;
}

void add_placement(Figures& figures, const Report& report) {
  figures.add("device", report.device);
  figures.add("ranks", report.ranks);
  figures.add("threads", report.threads);
}

double in_thousandths(double value) { return std::round(value * 1e3) / 1e3; }

void add_time_spent(Figures& figures, const Report& report) {
  const TimeSpent& time = report.time;
  figures.add_detail("read_seconds", in_thousandths(time.read));
  figures.add_detail("compute_seconds", in_thousandths(time.compute));
  figures.add_detail("wait_seconds", in_thousandths(time.wait));
  figures.add_detail("reduce_seconds", in_thousandths(time.reduce));
  figures.add_detail("slowest_host", time.slowest_host);
  figures.add_detail("slowest_rank", time.slowest_rank);
  figures.add_detail("slowest_speed", in_thousandths(time.slowest_speed));
  figures.add_detail("limited_by_storage", time.limited_by_storage);
  if (time.compute == 0) return;

  const auto part = [&](double seconds) { return fmt::format("{:.0f}%", 100 * seconds / report.seconds); };
  const double other = std::max(report.seconds - time.read - time.compute - time.wait - time.reduce, 0.0);
  figures.add_remark("time spent",
                     fmt::format("read {}, compute {}, wait {}, reduce {}, other {}", part(time.read),
                                 part(time.compute), part(time.wait), part(time.reduce), part(other)));
  if (report.ranks > 1) {
    figures.add_remark("slowest host",
                       fmt::format("{} (rank {}), at {:.0f}% of the mean speed", time.slowest_host,
                                   time.slowest_rank, 100 * time.slowest_speed));
  }
  if (time.limited_by_storage) {
    const bool rereads = report.cached_fraction > 0 && report.cached_fraction < 1;
    figures.add_remark("limit",
                       fmt::format("storage: {}faster disks or uncompressed float32 files would help",
                                   rereads ? "a larger --memory, more hosts, " : ""));
  }
}

}  // namespace

std::string Figures::json() const {
  Json object = Json::object();
  for (const Item& item : items_) {
    if (item.in_json) object[item.key] = std::visit(AsJson(), item.value);
  }
  // Paths need not be UTF-8.
  return object.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string Figures::text() const {
  std::size_t width = 0;
  for (const Item& item : items_) width = std::max(width, item.in_text ? label(item.key).size() : 0);
  const AsText as_text{"\n" + std::string(width + 2, ' ')};
  std::string lines;
  for (const Item& item : items_) {
    if (item.in_text)
      lines += fmt::format("{:<{}}  {}\n", label(item.key), width, std::visit(as_text, item.value));
  }
  return lines;
}

Figures shape_figures(const Report& report) {
  Figures figures;
  figures.add("samples", report.samples);
  figures.add("rows", report.rows);
  figures.add("columns", report.columns);
  if (report.weight) figures.add("weight", *report.weight);
  if (report.holdout_rows > 0) {
    figures.add("holdout_samples", report.holdout_samples);
    figures.add("holdout_rows", report.holdout_rows);
  }
  if (report.skipped > 0) {
    figures.add("skipped", report.skipped);
  } else {
    figures.add_detail("skipped", report.skipped);
  }
  return figures;
}

Figures plan_figures(const Report& report) {
  Figures figures = shape_figures(report);
  figures.add("blocks", report.blocks);
  figures.add("block_rows", report.block_rows);
  add_placement(figures, report);
  figures.add("stages", report.stages);
  figures.add("memory_bytes", Figures::Bytes{report.memory});
  figures.add("reservations", report.reservations);
  figures.add("cached_fraction", report.cached_fraction);
  if (!report.gpus.empty()) figures.add("gpus", report.gpus);
  figures.add_detail("peak_memory_bytes", report.peak_memory_bytes);
  figures.add_detail("bytes_read", report.bytes_read);
  return figures;
}

void add_shortlist(Figures& figures, const ShortlistReport& report) {
  figures.add("approximate", true);
  figures.add("missed_mass", report.missed_mass.back());
  figures.add("shortlist_builds", report.builds);
  figures.add("dense_iterations", report.dense_iterations);
  figures.add_detail("missed_mass_history", report.missed_mass);
  figures.add_detail("candidates_history", report.candidates);
}

void add_costs(Figures& figures, const Report& report) {
  add_placement(figures, report);
  figures.add("peak_memory_bytes", Figures::Bytes{report.peak_memory_bytes});
  figures.add("bytes_read", Figures::Bytes{report.bytes_read});
  figures.add("seconds", in_thousandths(report.seconds));
  add_time_spent(figures, report);
}

void add_score(Figures& figures, const KMeansModel& /*model*/, double score, const Report& /*report*/) {
  figures.add("inertia", score);
}

void add_score(Figures& figures, const GmmModel& model, double score, const Report& report) {
  const Criteria criteria =
      information_criteria(model, score, report.weight.value_or(static_cast<double>(report.rows)));
  figures.add("log_likelihood", score);
  figures.add("bic", criteria.bic);
  figures.add("aic", criteria.aic);
}

}  // namespace mixtide::cli
