#include "text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

namespace mixtide::io {
namespace {

constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

[[noreturn]] void refuse_open_quotation() { throw Error("a quotation mark is never closed"); }

}  // namespace

std::string lower_case(std::string text) {
  for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

std::string_view trimmed(std::string_view text) {
  const auto visible = [](char c) { return c > ' ' && c <= '~'; };
  if (text.empty() || (visible(text.front()) && visible(text.back()))) return text;
  constexpr std::array<std::string_view, 3> blanks = {" ", "\t", "\xc2\xa0"};
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view blank : blanks) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

bool is_number(std::string_view word) {
  if (word.starts_with('+')) word.remove_prefix(1);
  double value = 0;
  return !word.empty() && std::from_chars(word.begin(), word.end(), value).ptr == word.end();
}

std::size_t find_separator(std::string_view line, char separator) {
  const std::size_t end = line.find(separator);
  return separator == ' ' ? std::min(end, line.substr(0, end).find('\t')) : end;
}

bool Lines::read_more() {
  buffer_.erase(0, std::exchange(start_, 0));
  if (buffer_.size() > longest) {
    throw Error(fmt::format("line {} is longer than the limit of {} bytes", number_ + 1, longest));
  }
  const std::string piece = file_.text(offset_, 1 << 16);
  if (piece.find('\0') != std::string::npos) {
    throw Error(
        "it is in no format that mixtide reads, and text cannot hold its NUL bytes; if it is a list or a "
        "table, "
        "save it as UTF-8 text");
  }
  offset_ += piece.size();
  buffer_ += piece;
  return !piece.empty();
}

std::optional<std::string_view> Lines::next() {
  std::string_view rest;
  std::size_t length = 0;
  // The byte after the line's end tells CR from CRLF.
  for (bool more = true;; more = read_more()) {
    rest = std::string_view(buffer_).substr(start_);
    length = std::strcspn(buffer_.c_str() + start_, "\n\r");
    if (length + 1 < rest.size() || !more) break;
  }
  if (rest.empty()) return std::nullopt;
  start_ += std::min(rest.size(), length + (rest.substr(length, 2) == "\r\n" ? 2 : 1));
  ++number_;
  rest = rest.substr(0, length);
  // Not only the first line has one, if files were joined.
  if (rest.starts_with(byte_order_mark)) rest.remove_prefix(byte_order_mark.size());
  return rest;
}

bool CsvSplitter::add_line(std::string_view line) {
  const bool continued = within_row_;
  if (continued) {
    cells_.back() += '\n';
  } else {
    cells_.clear();
    row_bytes_ = 0;
  }
  row_bytes_ += line.size() + 1;
  if (row_bytes_ > 2 * Lines::longest) refuse_open_quotation();
  if (separator_ == ' ' && !continued) line = trimmed(line);
  while (true) {
    if (!within_row_) {
      cells_.emplace_back();
      within_row_ = trimmed(line.substr(0, find_separator(line, separator_))).starts_with('"');
      if (within_row_) line.remove_prefix(line.find('"') + 1);
    }
    const bool quoted = within_row_;
    if (quoted && !take_quoted(line)) return false;
    const std::size_t end = find_separator(line, separator_);
    const std::string_view rest = line.substr(0, end);
    // A stray quotation mark is harmless within a line, but across lines it would swallow rows.
    if (quoted && continued && !trimmed(rest).empty()) refuse_open_quotation();
    cells_.back() = std::string(trimmed(cells_.back().append(rest)));
    if (end == std::string_view::npos) return true;
    line.remove_prefix(end + 1);
    if (separator_ == ' ') line = trimmed(line);
  }
}

bool CsvSplitter::take_quoted(std::string_view& line) {
  while (true) {
    const std::size_t quote = line.find('"');
    cells_.back() += line.substr(0, quote);
    if (quote == std::string_view::npos) return false;
    line.remove_prefix(quote + 1);
    if (!line.starts_with('"')) break;
    cells_.back() += '"';
    line.remove_prefix(1);
  }
  within_row_ = false;
  return true;
}

}  // namespace mixtide::io
