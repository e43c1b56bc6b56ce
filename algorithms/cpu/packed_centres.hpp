#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include <mixtide/algorithms/frame.hpp>

namespace mixtide::algorithms::cpu {

/// Rows with a larger |z|^2 are not screened. Centres beyond 100 times that get no weights: they are at least
/// ten times that far from every screened row.
inline constexpr double largest_screened_square = 1e28;

/// Asks for the first lines of a row or a centre. The processor fetches the rest of a long one unasked.
inline void prefetch_start(std::span<const std::byte> bytes) {
  for (std::size_t at = 0; at < std::min<std::size_t>(bytes.size(), 512); at += 64)
    __builtin_prefetch(bytes.data() + at);
}

/// Writes centres in the form of PackedCentres, for a screen in float32 or in integers.
class CentrePacker {
 public:
  /// The centres outlive it.
  CentrePacker(const Matrix& centres, Frame frame, bool integers);

  /// Writes the words of centre `k`, `stride` apart, into zeros. Past the last centre comes one that is
  /// farther than any.
  void pack(std::size_t k, float* words, std::size_t stride) const;
  const Frame& frame() const { return frame_; }
  float shrink() const { return shrink_; }

 private:
  const Matrix& centres_;
  bool integers_;
  Frame frame_;
  float shrink_;
};

}  // namespace mixtide::algorithms::cpu
