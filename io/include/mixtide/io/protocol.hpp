#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

/// Nothing here is collective.
namespace mixtide::io {

/// Where the lists of an experiment are.
struct Protocol {
  struct Group {
    std::string name;  ///< "dev" or "eval".
    std::filesystem::path enroll;
    std::filesystem::path probe;
    std::filesystem::path trials;  ///< May be empty.
  };

  std::filesystem::path train;
  std::vector<Group> groups;       ///< The first is "dev".
  std::filesystem::path z_cohort;  ///< May be empty.
  std::filesystem::path t_cohort;  ///< May be empty.
};

/// Knows Bob's current and 2022 layouts, and a folder with train.csv, enroll.csv and probe.csv, and perhaps
/// trials.csv, znorm.csv and tnorm.csv. Letter case does not count. Reads none of the lists.
Protocol find_protocol(const std::filesystem::path& folder);

/// The names are valid during the call.
using TrialSink = std::function<void(std::string_view model, std::string_view probe, std::uint64_t line)>;

/// Streams a table with a column of models and one of probes, or lines without a header:
/// `MODEL PROBE [target|nontarget]` as Kaldi has them, or `1|0 MODEL PROBE` as VoxCeleb has. Throws if there
/// is no trial. The file's name is put before the message of any Error, also of one from `found`.
void read_trials(const std::filesystem::path& file, const TrialSink& found);

}  // namespace mixtide::io
