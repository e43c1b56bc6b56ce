#include <mixtide/engine/host.hpp>

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "cgroup.hpp"

namespace mixtide::engine {
namespace {

/// The number after `key` in a file of "key value" lines, or 0.
std::uint64_t field(const char* file, std::string_view key) {
  std::ifstream in(file);
  for (std::string line; std::getline(in, line);) {
    if (line.starts_with(key)) return std::strtoull(line.c_str() + key.size(), nullptr, 10);
  }
  return 0;
}

std::uint64_t environment_count(const char* name) {
  const char* text = std::getenv(name);
  const std::uint64_t count = text != nullptr ? std::strtoull(text, nullptr, 10) : 0;
  return count > 0 ? count : unlimited;
}

std::string short_name(const std::string& host) { return host.substr(0, host.find('.')); }

/// Collective. The cores that Slurm or Grid Engine granted this job on `host`. NSLOTS is the whole job's; the
/// "host slots ..." lines of PE_HOSTFILE divide it, and only the first rank's host is sure to have that file.
std::uint64_t granted_cores(Communicator& ranks, const std::string& host) {
  std::string table;
  if (const char* file = std::getenv("PE_HOSTFILE"); file != nullptr && ranks.is_root()) {
    std::ifstream in(file);
    std::getline(in, table, '\0');
  }
  ranks.share(table);
  std::uint64_t slots = 0;
  std::istringstream lines(table);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string name;
    std::uint64_t count = 0;
    if (words >> name >> count && short_name(name) == short_name(host)) slots += count;
  }
  return std::min(slots > 0 ? slots : environment_count("NSLOTS"), environment_count("SLURM_CPUS_ON_NODE"));
}

/// What a scheduler's job may use of this host's `physical` memory. Slurm states an amount, but need not
/// enforce it. Grid Engine's h_vmem shows as a limit on address space. A job that was granted no amount
/// shares the memory as it does the cores.
std::uint64_t granted_memory(const HostShare& share, std::uint64_t physical) {
  const std::uint64_t slurm_cores = environment_count("SLURM_CPUS_ON_NODE");
  if (slurm_cores == unlimited && environment_count("NSLOTS") == unlimited) return physical;
  if (const std::uint64_t mib = environment_count("SLURM_MEM_PER_NODE"); mib != unlimited) return mib << 20;
  if (const std::uint64_t mib = environment_count("SLURM_MEM_PER_CPU");
      mib != unlimited && slurm_cores != unlimited) {
    return (mib * slurm_cores) << 20;
  }
  if (rlimit space{}; getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY) return physical;
  return physical / sysconf(_SC_NPROCESSORS_ONLN) * share.default_threads * share.ranks_on_host;
}

struct Placement {
  std::array<char, 256> host{};
  cpu_set_t cores{};

  bool overlaps(const Placement& other) const {
    cpu_set_t both;
    CPU_AND(&both, &cores, &other.cores);
    return CPU_COUNT(&both) > 0;
  }
};

}  // namespace

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

HostShare find_host_share(Communicator& ranks) {
  Placement mine;
  host_name().copy(mine.host.data(), mine.host.size() - 1);
  sched_getaffinity(0, sizeof mine.cores, &mine.cores);

  HostShare share{.host = mine.host.data(), .ranks_on_host = 0};
  share.allowed_cores = static_cast<std::size_t>(std::max(CPU_COUNT(&mine.cores), 1));
  std::size_t on_my_cores = 0;
  const std::vector<Placement> all = ranks.gather(mine);
  for (int rank = 0; rank < ranks.size(); ++rank) {
    if (all[rank].host != mine.host) continue;
    if (rank == ranks.rank()) share.rank_on_host = share.ranks_on_host;
    ++share.ranks_on_host;
    if (rank == ranks.rank() || all[rank].overlaps(mine)) ++on_my_cores;
  }
  const std::uint64_t granted = std::min(granted_cores(ranks, share.host), find_cgroup_limits().cores);
  share.default_threads =
      std::max<std::uint64_t>(std::min(share.allowed_cores / on_my_cores, granted / share.ranks_on_host), 1);
  return share;
}

std::uint64_t default_memory(const HostShare& share, std::size_t threads) {
  const std::uint64_t physical = field("/proc/meminfo", "MemTotal:") << 10;
  std::uint64_t limit = std::min({physical, granted_memory(share, physical), find_cgroup_limits().memory});
  if (rlimit space{}; getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY) {
    // A thread maps a stack and, unless arenas are capped, 64 MiB for the allocator. glibc shares arenas
    // rather than fail, so they never cost more than half.
    constexpr std::uint64_t per_thread = std::uint64_t{72} << 20;
    const std::uint64_t mapped = field("/proc/self/status", "VmSize:") << 10;
    const std::uint64_t left = space.rlim_cur - std::min<std::uint64_t>(space.rlim_cur, mapped);
    limit = std::min(limit, left - std::min(left / 2, (threads + 1) * per_thread));
  }
  return limit / share.ranks_on_host / 2;
}

std::uint64_t resident_bytes() { return field("/proc/self/status", "VmRSS:") << 10; }
std::uint64_t peak_resident_bytes() { return field("/proc/self/status", "VmHWM:") << 10; }
std::uint64_t bytes_read_by_process() { return field("/proc/self/io", "rchar:"); }

}  // namespace mixtide::engine
