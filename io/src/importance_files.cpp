#include <mixtide/io/importance_files.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include <mixtide/io/names.hpp>
#include <mixtide/limits.hpp>

#include "csv_table.hpp"
#include "text.hpp"

namespace mixtide::io {
namespace {

/// Ample for the names of limits::columns columns.
constexpr std::uint64_t most_bytes_of_names = 2 << 20;

File open_feature_file(const std::filesystem::path& path) {
  File file(path);
  if (file.size() > most_bytes_of_names)
    throw Error("it is beyond the limit of 2 MiB for the names of features");
  return file;
}

std::vector<std::string> cells_of_names(std::string_view line, char separator) {
  CsvSplitter splitter(separator);
  if (!splitter.add_line(line)) return {std::string(line)};
  std::vector<std::string> cells = splitter.cells();
  while (cells.size() > 1 && cells.back().empty()) cells.pop_back();
  return cells;
}

/// Without the quotation marks and empty cells that a spreadsheet adds.
std::string name_in_line(std::string_view line) {
  for (const char separator : std::string_view(",;\t")) {
    if (line.back() != separator && line.back() != '"') continue;
    if (const auto cells = cells_of_names(line, separator); cells.size() == 1) return cells[0];
  }
  return std::string(line);
}

/// How many of the opening lines are a title and a heading such as "Feature name".
std::size_t lines_above_names(const std::vector<std::string>& names) {
  constexpr std::array<std::string_view, 5> nouns{"feature", "name", "variable", "column", "gene"};
  for (std::size_t line = 0; line < std::min(names.size(), opening_lines); ++line) {
    const std::string text = lower_case(names[line]);
    const bool numbered = text.find_first_of("0123456789") != std::string::npos;
    if (!numbered && std::ranges::any_of(nouns, [&](auto noun) { return text.starts_with(noun); }))
      return line + 1;
  }
  return 0;
}

}  // namespace

std::vector<std::string> read_feature_names(const std::filesystem::path& path, std::size_t count,
                                            std::size_t other_count) {
  const auto fits = [&](std::size_t found) { return found == count || found == other_count; };
  return naming(path.string(), [&] {
    const File file = open_feature_file(path);
    Lines lines(file);
    std::vector<std::string> names;
    std::string last;
    while (const std::optional<std::string_view> line = lines.next()) {
      if (is_blank_line(*line) || trimmed(*line).empty()) continue;
      if (names.size() == limits::columns + opening_lines)
        throw Error(fmt::format("it has more names than the limit of {} columns", limits::columns));
      last = trimmed(*line);
      names.push_back(name_in_line(last));
    }
    const std::size_t above = lines_above_names(names);
    if (fits(names.size())) return names;
    if (fits(names.size() - above)) {
      names.erase(names.begin(), names.begin() + static_cast<std::ptrdiff_t>(above));
      return names;
    }
    if (names.size() > 2) return names;
    for (const char separator : csv_separators) {
      std::vector<std::string> cells = cells_of_names(last, separator);
      if (fits(cells.size())) return cells;
      if (cells.size() > names.size()) names = std::move(cells);
    }
    return names;
  });
}

std::vector<std::pair<std::string, std::vector<std::string>>> read_feature_groups(
    const std::filesystem::path& path) {
  static constexpr std::array<std::string_view, 4> feature{"feature", "variable", "column", "name"};
  static constexpr std::array<std::string_view, 1> group{"group"};
  return naming(path.string(), [&] {
    const File file = open_feature_file(path);
    const std::optional<CsvHeader> header = find_csv_header(file, std::vector<ColumnNames>{feature, group});
    if (!header) throw Error("it needs a header that names the columns feature and group");
    const std::size_t features = header->column(feature);
    const std::size_t names = header->column(group);
    std::vector<std::pair<std::string, std::vector<std::string>>> groups;
    std::map<std::string, std::size_t> places;
    read_csv_rows(file, *header, [&](CsvCells cells, std::uint64_t line) {
      if (cells[features].empty() || cells[names].empty())
        throw Error(fmt::format("line {} needs both a feature and a group", line));
      const auto [place, fresh] = places.emplace(cells[names], groups.size());
      if (fresh) groups.push_back({place->first, {}});
      groups[place->second].second.emplace_back(cells[features]);
    });
    if (groups.empty()) throw Error("it has no rows below its header");
    return groups;
  });
}

void write_importance_table(const ImportanceReport& report, const OutputFile& file) {
  std::string table = "feature,importance,std\n";
  for (const FeatureImportance& one : report.features)
    table += fmt::format("{},{},{}\n", csv_cell(one.name), one.mean, one.deviation);
  file.write(table);
}

}  // namespace mixtide::io
