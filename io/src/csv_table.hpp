#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "file.hpp"

/// Tables of text as people save them: with any of the usual separators and line ends, a byte-order mark,
/// titles, comments, empty rows and repeated headers. Errors give the line and the cause, but not the file.
namespace mixtide::io {

/// How many lines with text are searched for a header.
inline constexpr std::size_t opening_lines = 30;
inline constexpr std::string_view csv_separators = ",;\t| ";

/// The names that one column may have, the best first.
using ColumnNames = std::span<const std::string_view>;

struct CsvHeader {
  std::uint64_t line = 0;          ///< 0 for a table that has none; only the number of names counts then.
  char separator = ',';            ///< A space stands for any run of spaces and tabs.
  std::vector<std::string> names;  ///< "Subject ID" becomes subject_id.
  bool commented = false;          ///< It follows a #, as numpy.savetxt writes it.

  /// names.size() if there is none. Throws if several have the name.
  std::size_t column(std::string_view name) const;
  std::size_t column(ColumnNames choices) const;
  bool has(ColumnNames choices) const;
  /// Whether the line could as well be a sentence or a file's name.
  bool doubtful() const { return commented || separator == ' '; }
};

/// The first of the opening lines that `accepts` takes, under the separator that gives it most columns.
std::optional<CsvHeader> find_csv_header(const File& file,
                                         const std::function<bool(const CsvHeader&)>& accepts);
/// The first that has all these columns.
std::optional<CsvHeader> find_csv_header(const File& file, const std::vector<ColumnNames>& wanted);

/// Trimmed, and valid during the call. There is one for each name and an empty one after those, so whatever
/// CsvHeader::column() gives is an index.
using CsvCells = std::span<const std::string_view>;

/// Streams the rows below the header. Gives the number of lines left out as comments or titles.
std::uint64_t read_csv_rows(const File& file, const CsvHeader& header,
                            const std::function<void(CsvCells, std::uint64_t line)>& found);

bool is_comment_line(std::string_view line);
/// It has nothing but separators and quotation marks.
bool is_blank_line(std::string_view line);
/// Calls `visit` with each of the opening lines that is not blank, and its number, until that gives false.
void for_opening_lines(const File& file, const std::function<bool(std::string_view, std::uint64_t)>& visit);

}  // namespace mixtide::io
