#include "stored_type.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace mixtide::io {
namespace {

/// Made from a finite value that float16 holds exactly.
struct ExactHalf {
  explicit ExactHalf(double value) {
    const auto magnitude = static_cast<float>(std::fabs(value));
    const std::uint32_t rest = magnitude < 0x1p-14F
                                   ? static_cast<std::uint32_t>(magnitude * 0x1p24F)
                                   : (std::bit_cast<std::uint32_t>(magnitude) - ((127 - 15) << 23)) >> 13;
    bits = static_cast<std::uint16_t>(rest | (std::signbit(value) ? 0x8000U : 0U));
  }
  std::uint16_t bits;
};

template <class From, class To>
std::optional<std::size_t> restore_from(std::span<std::byte> values) {
  // A type that is wider than `From` is never read as that.
  if constexpr (!std::is_same_v<From, To> && sizeof(To) <= sizeof(From)) {
    for (std::size_t i = 0; i < values.size() / sizeof(From); ++i) {
      From value;
      std::memcpy(&value, &values[i * sizeof value], sizeof value);
      if (sizeof(To) == 8 && std::fabs(value) >= 0x1p53) return i;
      const auto stored = static_cast<To>(value);
      std::memcpy(&values[i * sizeof stored], &stored, sizeof stored);
    }
  }
  return std::nullopt;
}

template <class To>
constexpr StoredType stored_type_of(std::string_view name, Stored stored) {
  return {name, stored, sizeof(To), [](engine::ElementType from, std::span<std::byte> values) {
            return from == engine::ElementType::float32 ? restore_from<float, To>(values)
                                                        : restore_from<double, To>(values);
          }};
}

constexpr std::array restorable_types{stored_type_of<ExactHalf>("float16", Stored::float16),
                                      stored_type_of<float>("float32", Stored::float32),
                                      stored_type_of<double>("float64", Stored::float64),
                                      stored_type_of<std::int8_t>("int8", Stored::int8),
                                      stored_type_of<std::int16_t>("int16", Stored::int16),
                                      stored_type_of<std::int32_t>("int32", Stored::int32),
                                      stored_type_of<std::int64_t>("int64", Stored::int64),
                                      stored_type_of<std::uint8_t>("uint8", Stored::uint8),
                                      stored_type_of<std::uint16_t>("uint16", Stored::uint16),
                                      stored_type_of<std::uint32_t>("uint32", Stored::uint32),
                                      stored_type_of<std::uint64_t>("uint64", Stored::uint64)};

}  // namespace

const StoredType* StoredType::named(std::string_view name) {
  const auto* found = std::ranges::find(restorable_types, name, &StoredType::name);
  return found != restorable_types.end() ? found : nullptr;
}

}  // namespace mixtide::io
