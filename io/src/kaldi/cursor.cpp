#include "cursor.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace mixtide::io::kaldi {

std::string_view Cursor::ahead(std::size_t count) {
  const std::uint64_t end = buffer_offset_ + buffer_.size();
  const bool within = buffer_offset_ <= offset_ && offset_ <= end;
  if (!within || (end - offset_ < count && end < file_.size())) {
    const std::size_t usual = std::clamp<std::size_t>(within ? 4 * buffer_.size() : 0, 256, buffer_bytes);
    buffer_ = file_.text(offset_, std::max(count, usual));
    buffer_offset_ = offset_;
  }
  return std::string_view(buffer_).substr(offset_ - buffer_offset_);
}

int Cursor::peek() {
  const std::string_view rest = ahead(1);
  return rest.empty() ? end_of_file : static_cast<unsigned char>(rest[0]);
}

const char* Cursor::take(std::size_t count) {
  file_.require_bytes(offset_, count);
  const char* bytes = ahead(count).data();
  offset_ += count;
  return bytes;
}

bool Cursor::accept(std::string_view text) {
  const bool found = ahead(text.size()).starts_with(text);
  if (found) offset_ += text.size();
  return found;
}

void Cursor::skip(std::string_view characters) {
  for (std::string_view rest = ahead(1); !rest.empty(); rest = ahead(1)) {
    const std::size_t count = std::min(rest.find_first_not_of(characters), rest.size());
    offset_ += count;
    if (count < rest.size()) return;
  }
}

std::string_view Cursor::word(std::string_view ends) {
  constexpr std::size_t longest = 4096;
  std::string_view rest = ahead(1);
  std::size_t length = rest.find_first_of(ends);
  if (length == std::string_view::npos) {
    rest = ahead(longest + 1);
    length = std::min(rest.find_first_of(ends), rest.size());
  }
  if (length > longest) throw Error(fmt::format("it is damaged: the word at byte {} has no end", offset_));
  offset_ += length;
  return rest.substr(0, length);
}

}  // namespace mixtide::io::kaldi
