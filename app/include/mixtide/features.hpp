#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include <mixtide/frontend.hpp>
#include <mixtide/mixtide.hpp>

namespace mixtide::speaker {

struct FeatureOptions {
  FrontEnd front_end = {};
  std::size_t channel = 0;  ///< From 0. A list's `channel` column overrides it.
  ValueType type = ValueType::float64;
  std::filesystem::path labels_output = {};  ///< A folder for the detector's decision on each frame.
};

struct SkippedRecording {
  std::string path;
  std::string reason;
};

/// Each recording counts once: as extracted, reused or skipped.
struct Features {
  std::uint64_t extracted = 0;
  std::uint64_t reused = 0;
  std::uint64_t skipped = 0;  ///< Silent, too short or bad. Their feature files have no rows.
  std::uint64_t frames = 0;   ///< Rows in all the feature files.
  double audio_seconds = 0;
  std::size_t highest_rate = 0;                      ///< In Hz, after any conversion.
  std::vector<SkippedRecording> skipped_recordings;  ///< The first 1,000.
  std::string front_end;                             ///< The settings, as the files record them.
  Report report;
};

/// Writes KEY.h5 for each recording in the folder RunOptions::output, unless it is there and up to date.
Features extract_features(Session& session, const Files& recordings, const FeatureOptions& options = {},
                          const RunOptions& run = {});

}  // namespace mixtide::speaker
