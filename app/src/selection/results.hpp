#pragma once

#include <mixtide/io/output_file.hpp>

#include "ledger.hpp"

namespace mixtide::app {

void write_trial_table(const Grid& grid, const Selection& selection, const Ledger& ledger,
                       const io::OutputFile& file);

/// `first_error` is that of the first fit that failed, if any did.
void write_selection_page(const TrialSetting& setting, const Selection& selection,
                          const std::string& first_error, const io::OutputFile& file);

/// Such as "8 components, diag".
std::string describe_candidate(const Candidate& candidate);

}  // namespace mixtide::app
