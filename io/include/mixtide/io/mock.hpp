#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>

#include <mixtide/engine/catalog.hpp>
#include <mixtide/engine/context.hpp>

namespace mixtide::io {

struct MockSpec {
  std::filesystem::path folder;
  std::uint64_t speakers = 20;    ///< In train.csv.
  std::uint64_t utterances = 10;  ///< Of each of those speakers.
  std::uint64_t rows = 500;       ///< In each utterance; at most 1,000 in enroll.csv and probe.csv.
  std::size_t columns = 60;
  engine::ElementType type = engine::ElementType::float64;
  std::uint64_t seed = 0;
  bool audio = false;  ///< WAV files, with 10 ms for each row.
};

struct MockSummary {
  std::uint64_t train_files = 0;
  std::uint64_t enroll_files = 0;
  std::uint64_t probe_files = 0;
  std::uint64_t bytes = 0;  ///< Of the rows in all files.
};

/// Collective. Writes speaker-like features or audio, one file an utterance, and the lists train.csv,
/// enroll.csv and probe.csv. The bytes follow from `spec` alone. Replaces an earlier mock's files and no
/// others. Throws UsageError for a size of 0 or past the limits.
MockSummary write_mock(engine::Context& context, const MockSpec& spec);

}  // namespace mixtide::io
