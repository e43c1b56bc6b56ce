#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/routines.hpp"

/// The vector code of MixtureScreen.
namespace mixtide::algorithms::cpu {

/// Neither a row's (z^2, z) nor a component's weights for them may be longer, so that bounds stay finite.
inline constexpr float longest_screened = 1e12F;

/// Masks are aligned, and padded to a multiple of this many.
inline constexpr std::size_t masks_at_once = 32;

/// A score is about offset + sum (a z^2 + b z).
struct ScreenedMixture {
  /// For each cluster_group of components: their offsets, the units of their integers, and then
  /// [column][component]{a, b in 16 bits each, a in the low ones}.
  const float* words = nullptr;
  const float* weights = nullptr;  ///< [component]{[column]{p, q}, peak}, as in MixtureRoutines::score().
  std::size_t components = 0;
  float product_error = 0;  ///< At most, in the units of a row and a component.
  float margin = 0;         ///< Covers the errors of two components' offsets.
};

/// The results of MixtureRoutines::score(), and how far below a row's best a score no longer matters.
struct ScreenedScores {
  float* scores = nullptr;
  std::size_t stride = 0;
  float* best = nullptr;
  float cut = 0;
};

struct ScreenRoutines {
  std::size_t strip_rows;
  /// Fills `pairs`, which is as large as the panels, and each row's unit. False if a row is too long.
  bool (*round)(const ChunkView<float>& chunk, float* pairs, float* units);
  /// As MixtureRoutines::score() in the strips that it marks in `masks`. The others get upper bounds that are
  /// too low to matter. Returns how many it has marked.
  std::size_t (*score)(const ChunkView<float>& chunk, const float* pairs, const float* units,
                       const ScreenedMixture& mixture, const ScreenedScores& out, StripMask* masks);
};

/// The table for the same instruction set and vectors. Null if its integer products are no faster than FMAs.
const ScreenRoutines* screen_routines_for(const Routines& routines);

}  // namespace mixtide::algorithms::cpu
