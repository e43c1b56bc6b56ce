#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace mixtide::algorithms {

/// As the command line spells them: "0-19,40".
inline std::string runs_of_columns(const std::vector<std::size_t>& columns) {
  std::string text;
  for (std::size_t first = 0, last = 0; first < columns.size(); first = ++last) {
    while (last + 1 < columns.size() && columns[last + 1] == columns[last] + 1) ++last;
    text += (first > 0 ? "," : "") + std::to_string(columns[first]);
    if (last > first) text += "-" + std::to_string(columns[last]);
  }
  return text;
}

}  // namespace mixtide::algorithms
