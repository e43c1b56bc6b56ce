#pragma once

#include <vector>

#include "speech/lanes.hpp"
#include "speech/tape.hpp"

namespace mixtide::algorithms::speech {

/// Sets a label for each log energy: true for speech. Without a detector that is every frame, unless all are
/// silent.
void detect_speech(const speaker::FrontEnd& front, const LaneRoutines& routines, const Tape& energies,
                   std::vector<bool>& labels);

}  // namespace mixtide::algorithms::speech
