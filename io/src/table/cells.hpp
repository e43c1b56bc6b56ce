#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace mixtide::io::table {

/// The cells of one line, trimmed and without their quotation marks. Empty ones at its end are left out.
class Cells {
 public:
  /// A space stands for any run of spaces and tabs.
  explicit Cells(char separator) : separator_(separator) {}

  /// The cells are valid as long as the line. There are none in a comment, or after the first `most`.
  const std::vector<std::string_view>& split(std::string_view line, std::size_t most);

 private:
  char separator_;
  std::vector<std::string_view> cells_;
};

/// Whether programs write this for a value that is missing or could not be computed.
bool marks_missing_value(std::string_view cell);

}  // namespace mixtide::io::table
