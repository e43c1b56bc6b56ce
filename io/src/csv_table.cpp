#include "csv_table.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "text.hpp"

namespace mixtide::io {
namespace {

char in_column_name(char c) {
  if (c == ' ' || c == '-') return '_';
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}

bool spells_column(std::string_view cell, std::string_view name) {
  return std::ranges::equal(cell, name, {}, in_column_name);
}

/// For a line without quotation marks, which is nearly every line.
void split_unquoted(std::string_view line, char separator, std::vector<std::string_view>& cells) {
  while (true) {
    if (separator == ' ') line = trimmed(line);
    const std::size_t end = find_separator(line, separator);
    cells.push_back(trimmed(line.substr(0, end)));
    if (end == std::string_view::npos) return;
    line.remove_prefix(end + 1);
  }
}

/// Gives the row the header's length. False if it says nothing.
bool fit_row(const CsvHeader& header, std::vector<std::string_view>& cells, std::uint64_t line) {
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  if (cells.empty()) return false;
  if (cells.size() > header.names.size()) {
    throw Error(fmt::format("line {} has {} cells, but {} {}; put quotation marks around a cell with '{}'",
                            line, cells.size(), header.line > 0 ? "the header has" : "a row has at most",
                            header.names.size(), header.separator));
  }
  cells.resize(header.names.size());
  // Tables that were joined repeat the header.
  return header.line == 0 || !std::ranges::equal(cells, header.names, spells_column);
}

}  // namespace

std::size_t CsvHeader::column(std::string_view name) const {
  if (std::ranges::count(names, name) > 1) {
    throw Error(fmt::format("line {} has several columns named {}; keep one", line, name));
  }
  return std::ranges::find(names, name) - names.begin();
}

std::size_t CsvHeader::column(ColumnNames choices) const {
  const auto name = std::ranges::find_first_of(choices, names);
  return name == choices.end() ? names.size() : column(*name);
}

bool CsvHeader::has(ColumnNames choices) const {
  return std::ranges::find_first_of(choices, names) != choices.end();
}

bool is_comment_line(std::string_view line) { return trimmed(line).starts_with('#'); }

bool is_blank_line(std::string_view line) {
  return trimmed(line).find_first_not_of(",;\t| \"") == std::string_view::npos;
}

void for_opening_lines(const File& file, const std::function<bool(std::string_view, std::uint64_t)>& visit) {
  Lines lines(file);
  for (std::size_t seen = 0; seen < opening_lines;) {
    const auto line = lines.next();
    if (!line) return;
    if (is_blank_line(*line)) continue;
    if (!visit(*line, lines.number())) return;
    if (!is_comment_line(*line)) ++seen;
  }
}

std::optional<CsvHeader> find_csv_header(const File& file,
                                         const std::function<bool(const CsvHeader&)>& accepts) {
  std::optional<CsvHeader> best;
  for_opening_lines(file, [&](std::string_view line, std::uint64_t number) {
    const bool commented = line.starts_with('#');
    if (commented) line = trimmed(line.substr(1));
    for (const char separator : csv_separators) {
      // Spaces within cells must not outvote what is between them.
      if (separator == ' ' && best) break;
      CsvSplitter splitter(separator);
      if (!splitter.add_line(line)) continue;
      CsvHeader header{number, separator, splitter.cells(), commented};
      for (std::string& name : header.names) std::ranges::transform(name, name.begin(), in_column_name);
      if (accepts(header) && (!best || header.names.size() > best->names.size())) best = std::move(header);
    }
    return !best;
  });
  return best;
}

std::optional<CsvHeader> find_csv_header(const File& file, const std::vector<ColumnNames>& wanted) {
  return find_csv_header(file, [&](const CsvHeader& header) {
    return std::ranges::all_of(wanted, [&](ColumnNames choices) { return header.has(choices); });
  });
}

std::uint64_t read_csv_rows(const File& file, const CsvHeader& header,
                            const std::function<void(CsvCells, std::uint64_t)>& found) {
  Lines lines(file);
  CsvSplitter splitter(header.separator);
  std::vector<std::string_view> cells;
  std::uint64_t first_line = 0;
  std::uint64_t ignored = 0;
  while (const auto line = lines.next()) {
    if (!splitter.within_row()) {
      first_line = lines.number();
      if (first_line == header.line || is_blank_line(*line)) continue;
      if (first_line < header.line || is_comment_line(*line)) {
        ++ignored;
        continue;
      }
    }
    cells.clear();
    if (!splitter.within_row() && line->find('"') == std::string_view::npos) {
      split_unquoted(*line, header.separator, cells);
    } else if (naming(fmt::format("line {}", first_line), [&] { return splitter.add_line(*line); })) {
      cells.assign(splitter.cells().begin(), splitter.cells().end());
    }
    if (!fit_row(header, cells, first_line)) continue;
    cells.emplace_back();
    found(cells, first_line);
  }
  if (splitter.within_row())
    throw Error(fmt::format("line {}: a quotation mark is never closed", first_line));
  return ignored;
}

}  // namespace mixtide::io
