#include "text.hpp"

#include <csv.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <new>

namespace mixtide::io {
namespace {

constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

void free_parser(csv_parser* parser) {
  csv_free(parser);
  delete parser;
}

}  // namespace

std::string lower_case(std::string text) {
  for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

std::string_view trimmed(std::string_view text) {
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

bool Lines::read_more() {
  buffer_.erase(0, std::exchange(start_, 0));
  if (buffer_.size() > longest) {
    throw Error(fmt::format("line {} is longer than the limit of {} bytes", number_ + 1, longest));
  }
  const std::string piece = file_.text(offset_, 1 << 16);
  if (piece.find('\0') != std::string::npos) {
    throw Error("it is not an HDF5 file, a NumPy .npy file or UTF-8 text; if it is a list, save it as UTF-8");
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
    length = std::ranges::find_if(rest, [](char c) { return c == '\n' || c == '\r'; }) - rest.begin();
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

CsvSplitter::CsvSplitter(char separator) : parser_(new csv_parser(), free_parser) {
  csv_init(parser_.get(), CSV_REPALL_NL);
  csv_set_delim(parser_.get(), static_cast<unsigned char>(separator));
}

bool CsvSplitter::add_line(std::string_view line) {
  // Stray quotation marks are harmless within a line, but across lines they would swallow rows.
  csv_set_opts(parser_.get(), within_row_ ? CSV_REPALL_NL | CSV_STRICT : CSV_REPALL_NL);
  if (!std::exchange(within_row_, true)) {
    cells_.clear();
    row_bytes_ = 0;
  }
  row_bytes_ += line.size() + 1;
  if (row_bytes_ > 2 * Lines::longest) throw Error("a quotation mark is never closed");
  const auto end_cell = [](void* text, std::size_t size, void* self) {
    static_cast<CsvSplitter*>(self)->cells_.emplace_back(trimmed({static_cast<const char*>(text), size}));
  };
  const auto end_row = [](int /*character*/, void* self) {
    static_cast<CsvSplitter*>(self)->within_row_ = false;
  };
  for (const std::string_view part : {line, std::string_view("\n")}) {
    if (csv_parse(parser_.get(), part.data(), part.size(), end_cell, end_row, this) != part.size()) {
      if (csv_error(parser_.get()) != CSV_EPARSE) throw std::bad_alloc();
      throw Error("a quotation mark is never closed");
    }
  }
  return !within_row_;
}

}  // namespace mixtide::io
