#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include <mixtide/engine/catalog.hpp>

namespace mixtide::io {

/// How one value is stored.
struct Element {
  /// `other` is any type that a format's own library turns into float64.
  enum class Kind : std::uint8_t {
    float16,
    float32,
    float64,
    long_double,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
    other
  };
  Kind kind = Kind::float64;
  bool swapped = false;  ///< Not in this machine's byte order.

  /// `family` is 'f', 'i' or 'u'.
  static std::optional<Element> of(char family, std::size_t bytes, bool big_endian);

  std::size_t bytes() const;
  std::string_view name() const;
  bool fits_float32() const;
  /// Whether the stored bytes are values of `type` as they are.
  bool is(engine::ElementType type) const;
  bool operator==(const Element&) const = default;
};

/// Neither pointer needs to be aligned.
void convert(Element from, const std::byte* in, std::size_t count, engine::ElementType to, std::byte* out);

}  // namespace mixtide::io
