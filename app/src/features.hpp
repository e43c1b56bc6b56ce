#pragma once

#include <mixtide/features.hpp>

#include "graph_call.hpp"

namespace mixtide::app {

/// Collective. `other_lists` have the root and extension of `input` and share its output folder; they are
/// only checked for names that clash. Calls may overlap if they have no recording in common.
speaker::Features extract_features(const Caller& caller, const Files& input,
                                   const speaker::FeatureOptions& options, const RunOptions& run,
                                   const std::vector<std::filesystem::path>& other_lists = {});

}  // namespace mixtide::app
