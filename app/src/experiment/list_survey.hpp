#pragma once

#include <vector>

#include <mixtide/io/report.hpp>

#include "../data.hpp"
#include "fingerprint.hpp"

namespace mixtide::app {

/// What a list of features names, as far as later stages depend on it.
struct ListSurvey {
  static constexpr std::size_t most_listed = 1000;

  Fingerprint rows;      ///< Of the files alone.
  Fingerprint captions;  ///< Of what the list says of them.
  std::uint64_t samples = 0;
  std::uint64_t left_out = 0;            ///< Bad samples, and those without rows.
  std::vector<io::ReportEntry> reasons;  ///< For the first of those, on the first rank.
};

/// Collective. Scans the files without warning of them, which is left to the stage that reads them.
ListSurvey survey_list(engine::Context& context, const Files& files, const RunOptions& run, ListUse use);

/// Of the pairs in a trial list; `list` may be empty.
Fingerprint survey_trials(const std::filesystem::path& list);

}  // namespace mixtide::app
