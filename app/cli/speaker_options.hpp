#pragma once

#include <mixtide/speakers.hpp>

#include "shared_options.hpp"

/// The options that decide results, which a command and a table of a recipe share.
namespace mixtide::cli {

void declare_enrolment(Parser& parser, speaker::EnrollOptions& options);
void declare_scoring(Parser& parser, speaker::ScoreRule& options);
void declare_ubm_precision(Parser& parser, std::optional<Precision>& precision);

/// Loads RunOptions::model_file, which must be a mixture.
GmmModel load_ubm(Session& session, const RunOptions& run);

/// The counts of models, probes and trials, and how the best matches did.
void add_scoring(Figures& figures, const speaker::Scoring& scoring);

}  // namespace mixtide::cli
