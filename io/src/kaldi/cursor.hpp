#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "file.hpp"
#include "stored_numbers.hpp"

namespace mixtide::io::kaldi {

/// Reads a file from some place on. It fetches little after a jump, and more the longer it goes straight on.
class Cursor {
 public:
  static constexpr std::size_t buffer_bytes = 1 << 17;
  static constexpr int end_of_file = -1;

  Cursor(const File& file, std::uint64_t offset) : file_(file), offset_(offset) {}

  const File& file() const { return file_; }
  std::uint64_t offset() const { return offset_; }
  void seek(std::uint64_t offset) { offset_ = offset; }

  /// The next `count` bytes or more, unless the file ends before. Valid until it is next called.
  std::string_view ahead(std::size_t count);
  int peek();
  /// Throws if the file ends before.
  const char* take(std::size_t count);
  template <class Number>
  Number number() {
    return stored_number<Number>(take(sizeof(Number)));
  }
  /// Moves past `text` if that comes next.
  bool accept(std::string_view text);
  void skip(std::string_view characters);
  /// Up to the next of these characters or the end of the file. Throws past the limit of 4 KiB.
  std::string_view word(std::string_view ends);

 private:
  const File& file_;
  std::uint64_t offset_;
  std::uint64_t buffer_offset_ = 0;
  std::string buffer_;
};

inline constexpr std::string_view white_space = " \t\r\n";
/// Comes before each binary object.
inline constexpr std::string_view binary_mark("\0B", 2);

}  // namespace mixtide::io::kaldi
