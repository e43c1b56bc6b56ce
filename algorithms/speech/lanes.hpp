#pragma once

#include <array>
#include <cstddef>

#include "speech/cepstra.hpp"

namespace mixtide::algorithms::speech {

/// The routines work on whole vectors, so their arrays must reach to a multiple of this many frames.
inline constexpr std::size_t most_lanes = 8;

/// Consecutive frames of a recording.
struct FrameRun {
  const float* samples = nullptr;
  std::size_t frames = 0;
  /// The sample before the first frame, less the offset of the frame before. The routine renews it.
  double carry = 0;
  double* work = nullptr;      ///< Aligned, of work_values().
  double* statics = nullptr;   ///< Frames x CepstralPlan::columns.
  double* energies = nullptr;  ///< One for each frame.
};

inline std::size_t work_values(const Framing& framing, std::size_t filters) {
  return most_lanes * (framing.window + framing.points + framing.points / 2 + 1 + filters);
}

/// The log of a weighted density: peak + curvature (x - mean)^2.
struct Parabola {
  double mean = 0;
  double curvature = 0;
  double peak = 0;

  double at(double x) const { return peak + curvature * ((x - mean) * (x - mean)); }
};

/// Each lane holds one frame and lanes never meet, so the width of the vectors cannot change a bit.
struct LaneRoutines {
  void (*cepstra)(const CepstralPlan& plan, FrameRun& run);
  /// For each value, the posterior of the second component and the log-likelihood under both.
  void (*posteriors)(const std::array<Parabola, 2>& mixture, const double* values, std::size_t count,
                     double* second, double* log_likelihoods);
};

/// The best for this CPU within MIXTIDE_VECTOR_BITS.
const LaneRoutines& lane_routines();

}  // namespace mixtide::algorithms::speech
