#pragma once

#include <string>

#include <mixtide/speakers.hpp>

namespace mixtide::app {

/// The release, and the options that shape the result, in the command line's words. Ranks, threads, memory,
/// paths and times stay out, so that equal runs give equal files.
Provenance provenance_of(const KMeansOptions& options);
Provenance provenance_of(const GmmOptions& options);
Provenance provenance_of(const speaker::Adaptation& options);
Provenance provenance_of(const speaker::ScoreRule& options);

/// What a checkpoint must share with the options to be resumed: their provenance, less the release and the
/// limit on iterations, and with the values of a given start.
Provenance identity_of(const KMeansOptions& options);
Provenance identity_of(const GmmOptions& options);

/// Of the mixture that these options train.
Covariance covariance_wanted(const GmmOptions& options);

/// Of its parameters.
std::string hash_of(const GmmModel& model);

/// Single unless the model says otherwise.
Precision training_precision(const GmmModel& model);

}  // namespace mixtide::app
