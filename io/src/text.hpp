#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "file.hpp"

namespace mixtide::io {

/// Of ASCII letters.
std::string lower_case(std::string text);

/// Without the spaces, tabs and no-break spaces around it.
std::string_view trimmed(std::string_view text);

/// Whether all of it is one decimal number.
bool is_number(std::string_view word);

/// Where the line's first cell ends. A space as the separator stands for a tab too.
std::size_t find_separator(std::string_view line, char separator);

/// The lines of a UTF-8 file, whichever of LF, CRLF and CR ends them, in bounded memory.
class Lines {
 public:
  static constexpr std::size_t longest = 1 << 20;

  /// The start of a line, and how many come before.
  struct Place {
    std::uint64_t offset;
    std::uint64_t lines;
  };

  explicit Lines(const File& file, Place start = {})
      : file_(file), offset_(start.offset), number_(start.lines) {}
  /// Valid until the next call; nothing after the last line.
  std::optional<std::string_view> next();
  /// Of the line that next() gave, from 1.
  std::uint64_t number() const { return number_; }
  /// Of the line that next() will give.
  Place place() const { return {offset_ - buffer_.size() + start_, number_}; }

 private:
  bool read_more();

  const File& file_;
  std::uint64_t offset_;
  std::string buffer_;
  std::size_t start_ = 0;
  std::uint64_t number_;
};

/// Cuts lines into trimmed cells, quoted as in RFC 4180. A run of spaces is one separator.
class CsvSplitter {
 public:
  explicit CsvSplitter(char separator) : separator_(separator) {}

  /// False if a quoted cell goes on in the next line.
  bool add_line(std::string_view line);
  /// Of the row that add_line() has completed.
  const std::vector<std::string>& cells() const { return cells_; }
  bool within_row() const { return within_row_; }

 private:
  /// Moves text from `line` into the last cell; true if its closing quotation mark was reached.
  bool take_quoted(std::string_view& line);

  char separator_;
  std::vector<std::string> cells_;
  bool within_row_ = false;
  std::size_t row_bytes_ = 0;
};

}  // namespace mixtide::io
