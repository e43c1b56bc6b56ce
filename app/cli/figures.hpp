#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <mixtide/mixtide.hpp>

namespace mixtide::cli {

/// The results of a command, in order, as one JSON object or as aligned lines for people.
class Figures {
 public:
  struct Bytes {
    std::uint64_t count = 0;
  };
  /// A list of sentences, which people get one to a line.
  struct Lines {
    std::vector<std::string> lines;
  };
  using Counts = std::vector<std::uint64_t>;
  using Value = std::variant<bool, std::uint64_t, double, Bytes, std::string, std::vector<double>,
                             std::vector<std::string>, std::vector<Reservation>, Provenance, Lines,
                             std::vector<GpuPlan>, Counts, std::vector<Counts>>;

  void add(std::string key, Value value) { items_.push_back({std::move(key), std::move(value), true}); }
  /// For scripts only.
  void add_detail(std::string key, Value value) {
    items_.push_back({std::move(key), std::move(value), false});
  }

  /// For people only.
  void add_remark(std::string key, std::string text) {
    items_.push_back({std::move(key), std::move(text), true, false});
  }

  std::string json() const;
  std::string text() const;

 private:
  struct Item {
    std::string key;
    Value value;
    bool in_text;
    bool in_json = true;
  };
  std::vector<Item> items_;
};

/// Samples, rows and columns.
Figures shape_figures(const Report& report);
/// What --dry-run prints.
Figures plan_figures(const Report& report);
/// Where the job ran and what it cost.
void add_costs(Figures& figures, const Report& report);
/// The inertia, or the log-likelihood and the criteria that follow from it.
void add_score(Figures& figures, const KMeansModel& model, double score, const Report& report);
void add_score(Figures& figures, const GmmModel& model, double score, const Report& report);
/// That EM was approximate, and by how much.
void add_shortlist(Figures& figures, const ShortlistReport& report);

template <class Kind>
Figures training_figures(const Trained<Kind>& trained) {
  Figures figures = shape_figures(trained.report);
  figures.add("components", trained.components);
  figures.add("iterations", trained.iterations);
  if (trained.resumed_from_iteration) figures.add("resumed_from_iteration", *trained.resumed_from_iteration);
  if (trained.best_iteration) figures.add("best_iteration", *trained.best_iteration);
  figures.add("converged", trained.converged);
  figures.add("reseeded", trained.reseeded);
  if (trained.shortlist) add_shortlist(figures, *trained.shortlist);
  add_score(figures, trained.model, trained.score, trained.report);
  if (trained.holdout_score) {
    figures.add(std::is_same_v<Kind, GmmModel> ? "holdout_log_likelihood" : "holdout_inertia",
                *trained.holdout_score);
    figures.add_detail("holdout_history", trained.holdout_history);
  }
  figures.add_detail("iteration_seconds", trained.iteration_seconds);
  add_costs(figures, trained.report);
  return figures;
}

}  // namespace mixtide::cli
