#pragma once

#include <string>
#include <vector>

#include <mixtide/algorithms/swap_scores.hpp>
#include <mixtide/importance.hpp>

#include "../data.hpp"

namespace mixtide::app {

/// What is permuted in turn: single columns, or the user's groups.
struct PermutedFeatures {
  std::vector<std::string> names;
  algorithms::ColumnGroups columns;  ///< Of the view, ascending.
  bool grouped = false;
};

/// Reads the files of names and groups, if there are any. Throws unless those suit the data.
PermutedFeatures features_to_permute(const Data& data, const ImportanceOptions& options);

}  // namespace mixtide::app
