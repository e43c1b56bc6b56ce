#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

namespace mixtide::io {

/// The number that is stored at `bytes`, which need not be aligned.
template <class Number>
Number stored_number(const void* bytes, std::endian order = std::endian::little) {
  unsigned char copy[sizeof(Number)];
  std::memcpy(copy, bytes, sizeof copy);
  for (std::size_t i = 0; order != std::endian::native && i < sizeof copy / 2; ++i) {
    std::swap(copy[i], copy[sizeof copy - 1 - i]);
  }
  return std::bit_cast<Number>(copy);
}

}  // namespace mixtide::io
