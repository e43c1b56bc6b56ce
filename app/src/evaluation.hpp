#pragma once

#include <filesystem>
#include <vector>

#include <mixtide/engine/archive.hpp>
#include <mixtide/evaluation.hpp>
#include <mixtide/io/report.hpp>

#include "graph_call.hpp"

namespace mixtide::app {

/// The same on every rank.
struct Evaluated {
  speaker::Evaluation evaluation;
  /// For the report: "dev", then "eval", each only if it is measurable().
  std::vector<io::GroupReport> groups;

  /// Everything but the Report.
  void transfer(engine::Archive& archive) {
    archive(evaluation.dev, evaluation.eval, evaluation.eval_at_dev, groups);
  }
};

/// Whether there are trials of both kinds. If not, the counts hold and all other figures are NaN.
inline bool measurable(const speaker::Measures& measures) {
  return measures.targets > 0 && measures.non_targets > 0;
}

/// Throws UsageError for costs or a prior that evaluate() would refuse.
void check_costs(const speaker::EvaluateOptions& options);

/// Collective. Unlike speaker::evaluate, it takes a file that is not measurable() as no error.
Evaluated evaluate(const Caller& caller, const std::filesystem::path& dev, const std::filesystem::path& eval,
                   const speaker::EvaluateOptions& options, const RunOptions& run);

}  // namespace mixtide::app
