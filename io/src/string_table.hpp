#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <mixtide/engine/archive.hpp>

namespace mixtide::io {

/// Many short strings, at 8 bytes each besides their characters.
class StringTable {
 public:
  /// Gives the string's number.
  std::uint32_t add(std::string_view text) {
    characters_ += text;
    ends_.push_back(characters_.size());
    return static_cast<std::uint32_t>(size() - 1);
  }
  /// The same, but a repeat of the last string is not stored again.
  std::uint32_t add_unless_last(std::string_view text) {
    return size() > 0 && (*this)[size() - 1] == text ? static_cast<std::uint32_t>(size() - 1) : add(text);
  }
  /// Keeps the first `count` strings.
  void truncate(std::size_t count) {
    ends_.resize(count + 1);
    characters_.resize(ends_.back());
  }

  std::string_view operator[](std::size_t number) const {
    return std::string_view(characters_).substr(ends_[number], ends_[number + 1] - ends_[number]);
  }
  std::size_t size() const { return ends_.size() - 1; }
  std::uint64_t bytes() const { return characters_.size() + ends_.size() * sizeof(std::uint64_t); }

  void transfer(engine::Archive& archive) { archive(characters_, ends_); }

 private:
  std::string characters_;
  std::vector<std::uint64_t> ends_{0};
};

}  // namespace mixtide::io
