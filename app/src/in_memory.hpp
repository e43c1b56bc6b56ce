#pragma once

#include <functional>
#include <span>

#include <mixtide/mixtide.hpp>
#include <mixtide/statistics.hpp>

/// Calls whose results stay in memory, for the Python package.
namespace mixtide::app {

/// Gives `sink` rows x K posteriors, as PredictOptions::on_rows is given scores. The session must be on the
/// CPU.
Report all_posteriors(Session& session, const GmmModel& model, const Input& input, Precision precision,
                      const std::function<void(std::uint64_t first_row, std::span<const double>)>& sink,
                      const RunOptions& run);

/// Over all rows, for a diagonal mixture or for Euclidean k-means. The latter has its inertia as the
/// log-likelihood, and no second moments.
Statistics total_statistics(Session& session, const Model& model, const Input& input, Precision precision,
                            const RunOptions& run);

}  // namespace mixtide::app
