#include "cells.hpp"

#include <algorithm>
#include <array>

#include "text.hpp"

namespace mixtide::io::table {
namespace {

bool is_space(char c) { return c == ' ' || c == '\t'; }

/// Most cells need no trimming, and a look at their ends tells.
std::string_view tidy(std::string_view cell) {
  const auto plain = [](char c) { return static_cast<signed char>(c) > ' '; };
  return cell.empty() || (plain(cell.front()) && plain(cell.back())) ? cell : trimmed(cell);
}

/// Of the mark that closes the cell which `text` opens; npos if there is none.
std::size_t closing_quote(std::string_view text) {
  std::size_t at = text.find('"', 1);
  while (at != std::string_view::npos && text.substr(at, 2) == "\"\"") at = text.find('"', at + 2);
  return at;
}

/// Such as #DIV/0!, #NAME? or #WERT!, in any language.
bool is_formula_error(std::string_view cell) {
  return cell.size() > 2 && cell.starts_with('#') && (cell.ends_with('!') || cell.ends_with('?')) &&
         std::ranges::none_of(cell, [](char c) { return is_space(c) || (c >= 'a' && c <= 'z'); });
}

/// A spreadsheet's errors begin like comments, and so does a cell that was too narrow for its number.
bool is_comment(std::string_view text, char separator) {
  if (!text.starts_with('#')) return false;
  const std::string_view first = text.substr(0, find_separator(text, separator));
  const bool too_narrow = separator != ' ' && first.size() > 1 && first.size() < text.size() &&
                          first.find_first_not_of('#') == std::string_view::npos;
  return !too_narrow && !marks_missing_value(first);
}

}  // namespace

const std::vector<std::string_view>& Cells::split(std::string_view line, std::size_t most) {
  cells_.clear();
  const std::string_view text = tidy(line);
  // A Markdown fence is no row either.
  if (is_comment(text, separator_) || text.starts_with("```")) return cells_;
  if (separator_ == ' ') line = text;
  std::size_t filled = 0;
  for (std::size_t start = 0; start < line.size() && filled < most;) {
    while (start < line.size() && is_space(line[start]) && (separator_ == ' ' || line[start] != separator_))
      ++start;
    const std::string_view rest = line.substr(start);
    const std::size_t quote = rest.starts_with('"') ? closing_quote(rest) : std::string_view::npos;
    std::size_t end = quote == std::string_view::npos ? 0 : quote;
    end = separator_ == ' ' ? std::find_if(rest.begin() + end, rest.end(), is_space) - rest.begin()
                            : std::min(rest.find(separator_, end), rest.size());
    std::string_view cell = tidy(rest.substr(0, end));
    if (quote != std::string_view::npos && cell.size() == quote + 1) cell = tidy(cell.substr(1, quote - 1));
    if (cells_.size() < most) cells_.push_back(cell);
    if (!cell.empty()) filled = cells_.size();
    start += end + 1;
  }
  // pandas writes a lone missing value so.
  cells_.resize(text == "\"\"" ? 1 : filled);
  return cells_;
}

bool marks_missing_value(std::string_view cell) {
  constexpr auto marks = std::to_array<std::string_view>(
      {"na", "n/a", "<na>", "null", "none", "?", "-", "#n/a", "#n/d", "#n/b", "#nv"});
  if (is_formula_error(cell)) return true;
  return cell.size() < 8 && std::ranges::count(marks, lower_case(std::string(cell))) > 0;
}

}  // namespace mixtide::io::table
