#pragma once

#include <span>

#include <mixtide/io/report.hpp>

#include "markup.hpp"

/// Charts with their titles. Each is empty if there is nothing to show.
namespace mixtide::io::report {

Html det_card(std::span<const GroupReport> groups);
Html score_card(const GroupReport& group);

/// Of mean log-likelihoods, or else of inertias.
Html convergence_card(std::span<const double> scores, bool inertias = false);
Html occupancy_card(std::span<const double> weights, std::uint64_t rows);

Html timeline_card(std::span<const StageReport> stages, std::uint64_t memory_cap);

}  // namespace mixtide::io::report
