#include <mixtide/io/names.hpp>

#include <algorithm>

#include "text.hpp"

namespace mixtide::io {

std::string csv_cell(std::string_view text) {
  const std::string_view core = trimmed(text);
  const bool formula = core.find_first_of("=+-@\r\n") == 0 && !is_number(core);
  std::string cell = formula || text.starts_with('\t') ? "'" : "";
  // Semicolons and tabs part cells in some spreadsheets, and a # begins a comment in the tables we read.
  if (text.find_first_of(",;\t\"\r\n") == std::string_view::npos && core == text && !text.starts_with('#'))
    return cell.append(text);
  cell.insert(cell.begin(), '"');
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

std::string safe_name(std::string_view path) {
  std::string name = path.starts_with('/') ? "_root_" : "";
  while (!path.empty()) {
    const std::string_view part = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(part.size() + 1, path.size()));
    if (part.empty() || part == ".") continue;
    if (!name.empty()) name += '/';
    name += part == ".." ? "_up_" : part;
  }
  return name.empty() ? "_" : name;
}

}  // namespace mixtide::io
