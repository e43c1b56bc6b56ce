#include "list_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "text.hpp"

namespace mixtide::io {
namespace {

using Cells = std::vector<std::string>;
using Found = std::function<void(const ListItem&)>;

/// How many lines with text are searched for a header, and judged as a table.
constexpr std::size_t opening_lines = 30;
constexpr std::string_view separators = ",;\t| ";
constexpr std::array<std::string_view, 4> label_names = {"speaker", "subject_id", "reference_id", "label"};

bool is_comment(std::string_view line) { return trimmed(line).starts_with('#'); }
bool is_blank(std::string_view line) {
  return trimmed(line).find_first_not_of(",;\t| \"") == std::string_view::npos;
}

/// Calls `visit` with each of the opening lines until it gives false.
void for_opening_lines(const File& file, const std::function<bool(std::string_view, std::uint64_t)>& visit) {
  Lines lines(file);
  for (std::size_t seen = 0; seen < opening_lines;) {
    const auto line = lines.next();
    if (!line) return;
    if (is_blank(*line)) continue;
    if (!visit(*line, lines.number())) return;
    if (!is_comment(*line)) ++seen;
  }
}

/// "Subject ID" becomes subject_id.
Cells column_names(Cells cells) {
  for (std::string& cell : cells) {
    cell = lower_case(cell);
    std::ranges::replace_if(
        cell, [](char c) { return c == ' ' || c == '-'; }, '_');
  }
  return cells;
}

struct Header {
  std::uint64_t line = 0;
  char separator = ',';
  Cells names;

  /// names.size() if there is none.
  std::size_t column(std::string_view name) const {
    if (std::ranges::count(names, name) > 1) {
      throw Error(fmt::format("line {} has several columns named {}; keep one", line, name));
    }
    return std::ranges::find(names, name) - names.begin();
  }
  std::size_t label_column() const {
    const auto* name = std::ranges::find_first_of(label_names, names);
    return name == label_names.end() ? names.size() : column(*name);
  }
};

std::optional<Header> as_header(std::string_view line, std::uint64_t number) {
  // numpy.savetxt writes its header as a comment.
  const bool commented = line.starts_with('#');
  if (commented) line = trimmed(line.substr(1));
  std::optional<Header> best;
  for (const char separator : separators) {
    CsvSplitter splitter(separator);
    if (!splitter.add_line(line)) continue;
    Header header{number, separator, column_names(splitter.cells())};
    if (std::ranges::count(header.names, "path") == 0) continue;
    // A sentence or a file's name may hold the word too.
    const bool doubtful = commented || separator == ' ';
    if (doubtful && header.label_column() == header.names.size()) continue;
    if (separator == ' ' && header.names.size() != 2) continue;
    if (!best || header.names.size() > best->names.size()) best = std::move(header);
  }
  return best;
}

std::optional<Header> find_header(const File& file) {
  std::optional<Header> header;
  for_opening_lines(file, [&](std::string_view line, std::uint64_t number) {
    header = as_header(line, number);
    return !header;
  });
  return header;
}

bool is_number(std::string_view word) {
  if (word.starts_with('+')) word.remove_prefix(1);
  double value = 0;
  return !word.empty() && std::from_chars(word.begin(), word.end(), value).ptr == word.end();
}

/// With an extension to add, a lone number on a line is a file's name.
bool is_table(const File& file, bool with_extension) {
  int balance = 0;
  bool any = false;
  for_opening_lines(file, [&](std::string_view line, std::uint64_t /*number*/) {
    if (is_comment(line)) return true;
    std::size_t words = 0;
    std::size_t numbers = 0;
    while (!line.empty()) {
      const std::string_view word = line.substr(0, line.find_first_of(",;\t| \""));
      words += word.empty() ? 0 : 1;
      numbers += is_number(word) ? 1 : 0;
      line.remove_prefix(std::min(word.size() + 1, line.size()));
    }
    const bool numeric = 2 * numbers > words && !(with_extension && words == 1);
    balance += numeric ? 1 : -1;
    any = any || numeric;
    return true;
  });
  return any && balance >= 0;
}

ListSummary read_plain(const File& file, const Found& found) {
  ListSummary summary;
  Lines lines(file);
  while (const auto line = lines.next()) {
    if (is_blank(*line)) continue;
    std::string_view path = trimmed(*line);
    if (path.size() > 2 && path.front() == '"' && path.back() == '"') path = path.substr(1, path.size() - 2);
    if (is_comment(*line)) {
      ++summary.ignored_lines;
    } else {
      found({path, "", lines.number()});
    }
  }
  return summary;
}

void report_row(const Header& header, Cells cells, std::uint64_t line, const Found& found) {
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  if (cells.empty()) return;
  if (cells.size() > header.names.size()) {
    throw Error(fmt::format(
        "line {} has {} cells, but the header has {}; put quotation marks around a cell with '{}'", line,
        cells.size(), header.names.size(), header.separator));
  }
  cells.resize(header.names.size());
  if (column_names(cells) == header.names) return;  // Lists that were joined repeat it.
  cells.emplace_back();
  const std::string& path = cells[header.column("path")];
  if (path.empty()) throw Error(fmt::format("line {} has no path; fill it in or remove the line", line));
  found({path, cells[header.label_column()], line});
}

ListSummary read_csv(const File& file, const Header& header, const Found& found) {
  ListSummary summary{.has_header = true};
  Lines lines(file);
  CsvSplitter splitter(header.separator);
  std::uint64_t first_line = 0;
  while (const auto line = lines.next()) {
    if (!splitter.within_row()) {
      first_line = lines.number();
      if (first_line == header.line || is_blank(*line)) continue;
      if (first_line < header.line || is_comment(*line)) {
        ++summary.ignored_lines;
        continue;
      }
    }
    if (naming(fmt::format("line {}", first_line), [&] { return splitter.add_line(*line); })) {
      report_row(header, splitter.cells(), first_line, found);
    }
  }
  if (splitter.within_row())
    throw Error(fmt::format("line {}: a quotation mark is never closed", first_line));
  return summary;
}

}  // namespace

ListSummary read_list(const File& file, const InputSpec& spec, const Found& found) {
  if (spec.format == plain_list_format) return read_plain(file, found);
  if (const std::optional<Header> header = find_header(file)) return read_csv(file, *header, found);
  if (spec.format == csv_list_format) {
    throw Error(
        fmt::format("none of its first {} lines is a header with a column named path", opening_lines));
  }
  if (is_table(file, !spec.extension.empty())) {
    throw Error(
        "it is a table of numbers, not a list of files; save the numbers as .npy or HDF5, or give --format "
        "list "
        "if they do name files");
  }
  return read_plain(file, found);
}

}  // namespace mixtide::io
