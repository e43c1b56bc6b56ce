#pragma once

#include <cstdint>

namespace mixtide::engine {

/// Counter-based random numbers: a pure function of the seed, the path of purposes and an index, so any rank
/// or thread can draw the value that belongs to a row. The mixer is SplitMix64's.
class Random {
 public:
  explicit constexpr Random(std::uint64_t seed) : key_(mix(seed + increment)) {}

  /// An independent stream. The key is mixed once more, or seed and purpose could swap places.
  constexpr Random stream(std::uint64_t purpose) const {
    return Random(mix(key_) ^ mix(purpose + increment));
  }

  constexpr std::uint64_t bits(std::uint64_t index) const { return mix(key_ + (index + 1) * increment); }

  /// Strictly between 0 and 1.
  constexpr double uniform(std::uint64_t index) const {
    return (static_cast<double>(static_cast<std::int64_t>(bits(index) >> 12)) + 0.5) * 0x1p-52;
  }

  /// From 0 to bound - 1.
  constexpr std::uint64_t below(std::uint64_t bound, std::uint64_t index) const {
    return static_cast<std::uint64_t>((static_cast<__uint128_t>(bits(index)) * bound) >> 64);
  }

 private:
  static constexpr std::uint64_t increment = 0x9e3779b97f4a7c15;

  static constexpr std::uint64_t mix(std::uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }

  std::uint64_t key_;
};

}  // namespace mixtide::engine
