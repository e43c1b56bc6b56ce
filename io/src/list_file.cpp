#include "list_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "csv_table.hpp"
#include "kaldi/script.hpp"
#include "text.hpp"
#include "text_numbers.hpp"

namespace mixtide::io {
namespace {

using ListedFile = std::function<void(const ListItem&)>;

constexpr std::array<std::string_view, 4> label_names = {"speaker", "subject_id", "reference_id", "label"};

bool is_list_header(const CsvHeader& header) {
  if (std::ranges::count(header.names, "path") == 0) return false;
  // A sentence or a file's name may hold the word too.
  if (header.doubtful() && !header.has(label_names)) return false;
  return header.separator != ' ' || header.names.size() == 2;
}

ListSummary read_plain(const File& file, const ListedFile& found) {
  ListSummary summary;
  Lines lines(file);
  while (const auto line = lines.next()) {
    if (is_blank_line(*line)) continue;
    std::string_view path = trimmed(*line);
    if (path.size() > 2 && path.front() == '"' && path.back() == '"') path = path.substr(1, path.size() - 2);
    if (is_comment_line(*line)) {
      ++summary.ignored_lines;
    } else {
      found({path, "", lines.number()});
    }
  }
  return summary;
}

ListSummary read_csv(const File& file, const CsvHeader& header, bool keep_columns, const ListedFile& found) {
  ListSummary summary{.has_header = true};
  const std::size_t path = header.column("path");
  const std::size_t label = header.column(label_names);
  std::vector<std::size_t> kept;
  for (const std::string& name : header.names) {
    if (name.empty() || !(keep_columns || name == "key")) continue;
    summary.columns.push_back(name);
    kept.push_back(header.column(name));
  }
  std::vector<std::string_view> values(kept.size());
  summary.ignored_lines = read_csv_rows(file, header, [&](CsvCells cells, std::uint64_t line) {
    if (cells[path].empty())
      throw Error(fmt::format("line {} has no path; fill it in or remove the line", line));
    std::ranges::transform(kept, values.begin(), [&](std::size_t column) { return cells[column]; });
    found({cells[path], cells[label], line, values});
  });
  return summary;
}

}  // namespace

bool is_table(const File& file, bool with_extension) {
  if (file.text(0, 1 << 16).find('\0') != std::string::npos) return false;
  int balance = 0;
  bool any = false;
  for_opening_lines(file, [&](std::string_view line, std::uint64_t /*number*/) {
    if (is_comment_line(line) || line.starts_with("```")) return true;
    std::size_t words = 0;
    std::size_t numbers = 0;
    while (!line.empty()) {
      const std::string_view word = line.substr(0, line.find_first_of(",;\t| \""));
      words += word.empty() ? 0 : 1;
      numbers += resembles_number(word) ? 1 : 0;
      line.remove_prefix(std::min(word.size() + 1, line.size()));
    }
    const bool numeric = 2 * numbers > words && !(with_extension && words == 1);
    balance += numeric ? 1 : -1;
    any = any || numeric;
    return true;
  });
  return any && balance >= 0 && !find_csv_header(file, is_list_header);
}

bool is_script(const std::filesystem::path& path, const InputSpec& spec) {
  const bool listing = spec.format == plain_list_format || spec.format == csv_list_format;
  return spec.format == script_format || (!listing && lower_case(path.extension()) == ".scp");
}

ListSummary read_list(const File& file, const InputSpec& spec, const ListedFile& found) {
  if (is_script(file.path(), spec)) {
    kaldi::read_script(file, [&](const kaldi::ScriptEntry& entry) {
      found({entry.path, "", entry.line, std::array{entry.key, entry.part}});
    });
    return {.columns = {"key", "part"}};
  }
  if (spec.format == plain_list_format) return read_plain(file, found);
  if (const auto header = find_csv_header(file, is_list_header))
    return read_csv(file, *header, spec.keep_columns, found);
  if (spec.format == csv_list_format) {
    throw Error(
        fmt::format("none of its first {} lines is a header with a column named path", opening_lines));
  }
  return read_plain(file, found);
}

}  // namespace mixtide::io
