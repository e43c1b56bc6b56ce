#pragma once

#include <mixtide/engine/communicator.hpp>
#include <mixtide/engine/effort.hpp>
#include <mixtide/mixtide.hpp>

namespace mixtide::app {

/// Collective. `from_storage` says that the rows were read from files.
TimeSpent summarize_time(engine::Communicator& ranks, const engine::Effort& mine, bool from_storage);

}  // namespace mixtide::app
