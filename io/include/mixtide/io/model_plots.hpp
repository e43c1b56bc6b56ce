#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace mixtide::io {

/// The report's plots of convergence and occupancy, as a piece of HTML for another page. `scores` are mean
/// log-likelihoods or inertias, from the start on. `weights` add up to 1, and `rows` is 0 if unknown.
std::string model_plots(std::span<const double> scores, bool inertias, std::span<const double> weights,
                        std::uint64_t rows);

}  // namespace mixtide::io
