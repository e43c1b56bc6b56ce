#pragma once

#include <mixtide/engine/communicator.hpp>
#include <mixtide/engine/trace.hpp>
#include <mixtide/io/output_file.hpp>

namespace mixtide::app {

/// Collective. Writes every rank's timeline in Chrome's trace format, with the rank as the process id. The
/// first rank, which alone passes a file, holds one other timeline at a time.
void write_trace(engine::Communicator& ranks, engine::Timeline mine, const io::OutputFile* file);

}  // namespace mixtide::app
