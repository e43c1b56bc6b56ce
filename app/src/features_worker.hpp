#pragma once

#include <optional>

#include <mixtide/algorithms/extractor.hpp>
#include <mixtide/features.hpp>
#include <mixtide/io/feature_folder.hpp>
#include <mixtide/io/recordings.hpp>

namespace mixtide::app {

/// What the threads of one extraction share.
struct FeatureJob {
  /// The recording's framing. Throws io::BadRecording if the settings do not suit its rate.
  algorithms::Framing framing(const io::Recording& recording) const;
  /// Throws, unless bad recordings are to be skipped.
  void tolerate(std::size_t recording, const io::BadRecording& cause) const;

  const speaker::FeatureOptions& options;
  OnError on_error;
  std::string front_end;
  std::optional<io::Recordings> recordings = {};
  std::optional<io::FeatureFolder> features = {};
  std::optional<io::FeatureFolder> labels = {};
};

/// Brings the files of one recording after another up to date.
class FeatureWorker {
 public:
  FeatureWorker(const engine::Context& context, const FeatureJob& job, std::uint64_t frames_in_memory);

  struct Outcome {
    std::uint64_t rows = 0;
    std::string skipped = {};  ///< Why there are none.
    bool reused = false;
    double seconds = 0;
  };
  Outcome process(std::size_t recording);

 private:
  /// The files of a recording that are missing or out of date.
  struct Due {
    std::string name;
    std::string features_fingerprint = {};
    std::string labels_fingerprint = {};
    bool features = false;
    bool labels = false;
  };
  using Fingerprint = std::function<std::string(const std::string& settings)>;

  Outcome look_for(Due& due, const Fingerprint& fingerprint) const;
  void write_features(const Due& due, const Outcome& outcome);
  void write_labels(const Due& due, const Outcome& outcome, const std::vector<bool>& labels) const;

  const FeatureJob& job_;
  algorithms::Extractor extractor_;
};

}  // namespace mixtide::app
