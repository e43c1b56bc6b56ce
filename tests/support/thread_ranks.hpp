#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include <mixtide/engine/context.hpp>

namespace mixtide::testing {

struct RankSetup {
  int ranks = 1;
  std::size_t threads = 1;
  std::uint64_t memory = std::uint64_t{1} << 30;
  Observer* observer = nullptr;
};

/// Runs `body` on ranks that are threads of this process, each with a runtime and a job of its own, inside
/// Communicator::together(). Rethrows the error that they agree on. There is no MPI, so no on_mpi_thread().
void on_ranks(const RankSetup& setup, const std::function<void(engine::Context&)>& body);

}  // namespace mixtide::testing
