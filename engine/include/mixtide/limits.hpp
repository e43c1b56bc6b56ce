#pragma once

#include <cstdint>

/// The largest problem accepted. Anything beyond is refused with an Error before training.
namespace mixtide::limits {

inline constexpr std::uint64_t columns = 16'384;
inline constexpr std::uint64_t components = 65'536;
inline constexpr std::uint64_t samples = 1'000'000'000;
inline constexpr std::uint64_t rows = 1'000'000'000'000;
inline constexpr std::uint64_t restarts = 10'000;
inline constexpr std::uint64_t threads = 1'024;

/// Of one value in the data. Squares summed over all rows then stay far inside float64's range.
inline constexpr double magnitude = 1e100;

}  // namespace mixtide::limits
