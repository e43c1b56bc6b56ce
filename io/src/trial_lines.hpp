#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "csv_table.hpp"
#include "text.hpp"

namespace mixtide::io {

/// Where the lines of a score file hold what.
struct TrialLayout {
  CsvHeader header;
  std::uint64_t lines_before = 0;  ///< Titles and the header.
  std::size_t score = 0;
  std::size_t kind = 0;                      ///< A label, or one of two subjects.
  std::optional<std::size_t> other_subject;  ///< The trial is a target if the two are equal.
  char decimal_mark = 0;                     ///< 0 if the opening lines have none.
};

/// From the opening lines. Throws an Error that says which columns are needed.
TrialLayout find_trial_layout(const File& file);

/// False unless the cell is a number or says that there is none. With no `decimal_mark`, either will do.
bool parse_score(std::string_view cell, char decimal_mark, double& score);
/// Nothing if the cell is no label.
std::optional<bool> label_is_target(std::string_view cell);

struct ScoredTrial {
  double score = 0;
  bool target = false;
};

class TrialLineParser {
 public:
  explicit TrialLineParser(const TrialLayout& layout) : layout_(layout), splitter_(layout.header.separator) {}

  /// Nothing for a blank line, a comment or a repeated header. Throws an Error with the cause, but no place.
  std::optional<ScoredTrial> parse(std::string_view line);

 private:
  enum class Fault { none, open_quotation, cell_count, score, subject, label };

  Fault read(std::string_view line, ScoredTrial& trial);
  bool split(std::string_view line);
  bool repeats_header() const;
  std::string describe(Fault fault) const;

  const TrialLayout& layout_;
  CsvSplitter splitter_;
  std::vector<std::string_view> cells_;
};

}  // namespace mixtide::io
