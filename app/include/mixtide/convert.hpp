#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>

#include <mixtide/mixtide.hpp>

namespace mixtide {

enum class FileFormat { mixtide, bob, kaldi, kaldi_text };

struct ConvertOptions {
  FileFormat to = FileFormat::mixtide;
  /// The enrolment list that a folder of Bob's references was made from, which says whose each model is.
  std::filesystem::path subjects = {};
};

/// What a file holds, without its values.
struct Contents {
  std::string kind;         ///< "gmm", "kmeans", "speakers" or "statistics".
  std::uint64_t count = 1;  ///< Of speakers, or of samples with statistics.
  std::size_t components = 0;
  std::size_t columns = 0;
  Provenance provenance = {};
  Covariance covariance = Covariance::diagonal;  ///< Of a mixture.
};

struct Conversion {
  Contents contents;
  Report report;
};

/// Of a model, a file of speakers or a file of statistics; mixtide's, Bob's or Kaldi's.
Contents read_contents(Session& session, const std::filesystem::path& file);

/// Writes a model, statistics or speakers to RunOptions::output in another format, without changing a value,
/// except that Kaldi's rounds to float32. One of our files of many speakers or samples becomes a folder of
/// Bob's files, and a folder or list of those becomes one of ours. Of `input`, the paths, the root and the
/// extension apply.
Conversion convert(Session& session, const Files& input, const ConvertOptions& options,
                   const RunOptions& run);

}  // namespace mixtide
