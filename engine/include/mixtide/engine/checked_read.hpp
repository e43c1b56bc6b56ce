#pragma once

#include <optional>

#include <mixtide/engine/source.hpp>

namespace mixtide::engine {

/// Reader::read() under a Vigil. Throws an Error that names the place of any value that a Block may not hold.
void read_checked(const Source& source, Reader& reader, std::size_t entry, Range rows,
                  std::span<std::byte> out);

/// A reader that does both itself, because it reads another source and must name places in that one.
class CheckedReader : public Reader {};

struct BadValue {
  std::size_t index = 0;
  double value = 0;
};
std::optional<BadValue> first_bad_value(ElementType type, std::span<const std::byte> values);

/// `row` is counted from the entry's start.
[[noreturn]] void refuse_value(const Source& source, std::size_t entry, std::uint64_t row, std::size_t column,
                               double value);

}  // namespace mixtide::engine
