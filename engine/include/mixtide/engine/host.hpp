#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include <mixtide/engine/communicator.hpp>

namespace mixtide::engine {

/// This rank's part of its host.
struct HostShare {
  std::string host;
  std::size_t ranks_on_host = 1;
  std::size_t rank_on_host = 0;
  std::size_t allowed_cores = 1;    ///< Cores this process may run on.
  std::size_t default_threads = 1;  ///< Its share of those, within what the scheduler and the cgroup grant.
};

std::string host_name();

/// Collective.
HostShare find_host_share(Communicator& ranks);

/// Half of this rank's share of the tightest limit: physical memory, cgroup, or the address space that is
/// left once `threads` threads have their stacks and allocator arenas.
std::uint64_t default_memory(const HostShare& share, std::size_t threads);

/// This process, as Linux reports it.
std::uint64_t resident_bytes();
std::uint64_t peak_resident_bytes();
std::uint64_t bytes_read_by_process();

}  // namespace mixtide::engine
