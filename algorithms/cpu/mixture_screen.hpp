#pragma once

#include <cstddef>
#include <memory>

#include "cpu/buffers.hpp"
#include "cpu/screen_routines.hpp"

/// In a large mixture, most components are far from most rows. A product of 16-bit integers, which is twice
/// as dense as one in float32, bounds all scores from both sides, and only those that may matter are then
/// computed. The posteriors keep their bits, so whether to screen is a matter of speed alone.
namespace mixtide::algorithms::cpu {

/// What threads share.
class PackedScreen {
 public:
  static std::size_t bytes(std::size_t components, std::size_t columns);
  /// From weights for MixtureRoutines<float>. Null if it would not pay, or if MIXTIDE_BOUNDS
  /// is off.
  static std::unique_ptr<PackedScreen> make(const Routines& routines, const float* weights,
                                            std::size_t components, std::size_t columns);

  const ScreenRoutines& table;
  Aligned<float> words;
  Aligned<float> weights;
  ScreenedMixture mixture;
};

/// One thread's.
class MixtureScreen {
 public:
  static std::size_t bytes(std::size_t components, std::size_t rows, std::size_t columns);
  /// Slots past the screened components are never ruled out.
  MixtureScreen(const PackedScreen& packed, std::size_t slots, std::size_t rows, std::size_t columns);

  /// See ScreenRoutines::score(). Returns each slot's mask, or null if these rows are left to be scored in
  /// full.
  const StripMask* score(const ChunkView<float>& chunk, const ScreenedScores& out);

 private:
  const PackedScreen& packed_;
  std::size_t slots_;
  Aligned<StripMask> masks_;
  Aligned<float> pairs_;
  Aligned<float> units_;
  std::size_t resting_ = 0;  ///< Chunks before the next try.
  std::size_t rest_ = 0;     ///< As many as the next useless try leads to.
};

}  // namespace mixtide::algorithms::cpu
