#include "elements.hpp"

#include <array>
#include <bit>
#include <cstring>

namespace mixtide::io {
namespace {

struct Half {
  std::uint16_t bits;

  explicit operator float() const {
    const std::uint32_t magnitude = bits & 0x7fffU;
    const std::uint32_t exponent_shift = magnitude >= 0x7c00U ? 255 - 31 : 127 - 15;
    const float value = magnitude < 0x400U ? static_cast<float>(magnitude) * 0x1p-24F
                                           : std::bit_cast<float>((magnitude << 13) + (exponent_shift << 23));
    return (bits & 0x8000U) != 0 ? -value : value;
  }
  explicit operator double() const { return static_cast<float>(*this); }
};

template <class Value>
Value reversed(Value value) {
  if constexpr (sizeof value == 2) {
    return std::bit_cast<Value>(__builtin_bswap16(std::bit_cast<std::uint16_t>(value)));
  } else if constexpr (sizeof value == 4) {
    return std::bit_cast<Value>(__builtin_bswap32(std::bit_cast<std::uint32_t>(value)));
  } else if constexpr (sizeof value == 8) {
    return std::bit_cast<Value>(__builtin_bswap64(std::bit_cast<std::uint64_t>(value)));
  }
  return value;
}

template <class From, class To, bool swapped>
void convert_values(const std::byte* __restrict in, std::size_t count, std::byte* __restrict out) {
  for (std::size_t i = 0; i < count; ++i) {
    From stored;
    std::memcpy(&stored, in + i * sizeof stored, sizeof stored);
    const auto value = static_cast<To>(swapped ? reversed(stored) : stored);
    std::memcpy(out + i * sizeof value, &value, sizeof value);
  }
}

struct Traits {
  std::string_view name;
  char family;
  std::size_t bytes;
  /// To float32 and to float64; then the same from the other byte order.
  std::array<void (*)(const std::byte*, std::size_t, std::byte*), 4> converters;
};

template <class From>
constexpr Traits traits_of(std::string_view name, char family) {
  return {name,
          family,
          sizeof(From),
          {convert_values<From, float, false>, convert_values<From, double, false>,
           convert_values<From, float, true>, convert_values<From, double, true>}};
}

/// In the order of Element::Kind.
constexpr std::array kinds = {
    traits_of<Half>("float16", 'f'),         traits_of<float>("float32", 'f'),
    traits_of<double>("float64", 'f'),       traits_of<long double>("longdouble", 'f'),
    traits_of<std::int8_t>("int8", 'i'),     traits_of<std::int16_t>("int16", 'i'),
    traits_of<std::int32_t>("int32", 'i'),   traits_of<std::int64_t>("int64", 'i'),
    traits_of<std::uint8_t>("uint8", 'u'),   traits_of<std::uint16_t>("uint16", 'u'),
    traits_of<std::uint32_t>("uint32", 'u'), traits_of<std::uint64_t>("uint64", 'u'),
    traits_of<double>("other", '\0')};

const Traits& traits(Element element) { return kinds[static_cast<std::size_t>(element.kind)]; }

}  // namespace

std::optional<Element> Element::of(char family, std::size_t bytes, bool big_endian) {
  for (std::size_t i = 0; i < static_cast<std::size_t>(Kind::other); ++i) {
    if (kinds[i].family != family || kinds[i].bytes != bytes) continue;
    const bool swapped = bytes > 1 && big_endian != (std::endian::native == std::endian::big);
    // Another machine's long double is not just this one's reversed.
    if (!swapped || bytes <= 8) return Element{static_cast<Kind>(i), swapped};
  }
  return std::nullopt;
}

std::size_t Element::bytes() const { return traits(*this).bytes; }
std::string_view Element::name() const { return traits(*this).name; }
bool Element::fits_float32() const { return kind == Kind::float32 || bytes() <= 2; }

bool Element::is(engine::ElementType type) const {
  return !swapped && kind == (type == engine::ElementType::float32 ? Kind::float32 : Kind::float64);
}

void convert(Element from, const std::byte* in, std::size_t count, engine::ElementType to, std::byte* out) {
  traits(from).converters[(from.swapped ? 2 : 0) + (to == engine::ElementType::float64 ? 1 : 0)](in, count,
                                                                                                 out);
}

}  // namespace mixtide::io
