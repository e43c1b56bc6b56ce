#pragma once

#include <mixtide/speakers.hpp>

#include "../graph_call.hpp"

/// The functions of <mixtide/speakers.hpp>, for stages of larger calls too.
namespace mixtide::app {

speaker::Enrolment enroll(const Caller& caller, const GmmModel& ubm, const Files& features,
                          const speaker::EnrollOptions& options, const RunOptions& run,
                          const ListUse& use = {});

inline bool uses_z(speaker::ScoreNorm norm) {
  return norm == speaker::ScoreNorm::z || norm == speaker::ScoreNorm::s;
}
inline bool uses_t(speaker::ScoreNorm norm) {
  return norm == speaker::ScoreNorm::t || norm == speaker::ScoreNorm::s;
}

speaker::Scoring score(const Caller& caller, const GmmModel& ubm, const std::filesystem::path& speakers,
                       const Files& probes, const speaker::ScoreOptions& options, const RunOptions& run,
                       const ListUse& use = {});

}  // namespace mixtide::app
