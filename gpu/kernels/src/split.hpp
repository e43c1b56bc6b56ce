#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "planning.hpp"

namespace mixtide::gpu {

/// The float16 nearest to a value within its range, ties to even.
struct Half {
  explicit Half(double exact) {
    const int exponent =
        std::max(static_cast<int>(std::bit_cast<std::uint64_t>(exact) >> 52 & 0x7ff) - 1023, -14);
    // The last place of this power of two is that of the float16.
    const auto shifter = std::bit_cast<double>(static_cast<std::uint64_t>(1023 + exponent + 42) << 52);
    const double shifted = std::fabs(exact) + shifter;
    value = std::copysign(shifted - shifter, exact);
    bits = (std::signbit(exact) ? 0x8000 : 0) + ((exponent + 14) << 10) +
           static_cast<std::uint32_t>(std::bit_cast<std::uint64_t>(shifted) & 0xfff);
  }

  double value;
  std::uint32_t bits;
};

/// The shape of the SplitTiles that hold so many features. No steps mean that tensor cores are not used.
struct SplitShape {
  static SplitShape of(std::size_t features) { return {features <= 64 ? 4 : 8, divide_up(features, 128)}; }

  std::size_t tile_bytes() const {
    return steps == 0 ? 0 : steps == 4 ? sizeof(kernels::SplitTile<4>) : sizeof(kernels::SplitTile<8>);
  }

  /// Calls `visitor` with the steps as a constant.
  template <class Visitor>
  void visit(Visitor&& visitor) const {
    if (steps == 4) visitor(std::integral_constant<int, 4>{});
    if (steps == 8) visitor(std::integral_constant<int, 8>{});
  }

  /// Calls `visitor` with the tier and the steps as constants.
  template <class Visitor>
  void visit(Tier tier, Visitor&& visitor) const {
    visit([&](auto constant) {
      if (tier == Tier::mma) visitor(std::integral_constant<Tier, Tier::mma>{}, constant);
      if (tier == Tier::wgmma) visitor(std::integral_constant<Tier, Tier::wgmma>{}, constant);
    });
  }

  int steps = 0;
  std::size_t chunks = 0;
};

template <int Steps>
kernels::SplitTile<Steps>* tiles_at(std::byte* bytes) {
  return reinterpret_cast<kernels::SplitTile<Steps>*>(bytes);
}

/// Writes one feature of one item into a zeroed tile, and returns the value that the tile now holds.
template <int Steps>
double put_split(kernels::SplitTile<Steps>& tile, std::size_t item, std::size_t feature, double value) {
  const Half high(value);
  const Half low(value - high.value);
  const std::size_t word = item % 8 * 4 + feature % 8 / 2;
  tile.parts[0][feature / 8][item / 8][word] |= high.bits << (feature % 2 * 16);
  tile.parts[1][feature / 8][item / 8][word] |= low.bits << (feature % 2 * 16);
  return high.value + low.value;
}

}  // namespace mixtide::gpu
