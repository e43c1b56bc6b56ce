#pragma once

#include <cstddef>
#include <vector>

namespace mixtide::speaker {

enum class FilterScale { mel, linear };

enum class VoiceDetector {
  energy,  ///< Keeps the frames of the louder of two Gaussians fitted to a recording's log energies.
  none
};

/// How samples become rows of features. The defaults are those of Bob's gmm-default: 60 columns.
struct FrontEnd {
  std::size_t sample_rate = 0;  ///< Hz to resample to; 0 keeps each recording's own.
  double window_ms = 20;
  double shift_ms = 10;
  double pre_emphasis = 0.95;

  std::size_t filters = 24;
  FilterScale filter_scale = FilterScale::mel;
  double min_frequency = 0;
  double max_frequency = 4000;

  std::size_t cepstra = 19;  ///< Counting c0.
  bool dct_norm = false;
  bool energy = true;      ///< Append the log energy to the cepstra.
  std::size_t deltas = 2;  ///< 1 appends their slopes, and 2 also the slopes of those.
  std::size_t delta_width = 2;
  std::vector<std::size_t> keep_columns = {};  ///< Of those columns, counted from 0; empty for all.
  bool normalise = true;                       ///< Give each column of a recording mean 0 and variance 1.

  VoiceDetector vad = VoiceDetector::energy;
  std::size_t vad_iterations = 10;
  double vad_tolerance = 5e-4;
  double vad_variance_floor = 5e-4;
  std::size_t vad_smoothing = 10;  ///< Frames; 0 for none.
};

}  // namespace mixtide::speaker
