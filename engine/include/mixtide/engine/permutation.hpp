#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <mixtide/engine/catalog.hpp>
#include <mixtide/engine/random.hpp>

namespace mixtide::engine {

/// A random order of the numbers below `size` that keeps packets of neighbours together, so that data can be
/// read in it. Each place is equally likely to get any number.
///
/// With packets of one, all orders are equally likely. Longer ones are dealt so that each stretch of places
/// gets a packet from each stretch of numbers, which mixes sorted data more evenly than chance would, and the
/// whole order is then rotated at random.
class Permutation {
 public:
  static std::uint64_t bytes(std::uint64_t size, std::uint64_t packet) {
    return 2 * (size / packet) * sizeof(std::uint32_t);
  }

  /// `packet` is from 1 to `size`, and there are fewer than 2^32 packets.
  Permutation(std::uint64_t size, std::uint64_t packet, Random random);

  /// The consecutive numbers from `place` on, up to `most` of them and at least one.
  Range run_at(std::uint64_t place, std::uint64_t most) const;

 private:
  std::uint64_t size_;
  std::uint64_t packet_;
  std::uint64_t rotation_ = 0;
  std::vector<std::uint32_t> packets_;
};

/// Puts the values in any order with equal chance.
void shuffle(std::span<std::uint32_t> values, Random random);

}  // namespace mixtide::engine
