#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>

namespace mixtide::engine {

inline constexpr std::uint64_t unlimited = std::numeric_limits<std::uint64_t>::max();

struct CgroupLimits {
  std::uint64_t memory = unlimited;
  std::uint64_t cores = unlimited;  ///< The CPU quota, rounded up.
};

/// The tightest limits of this process's cgroups and their ancestors, in version 1 and 2. `root` is the
/// folder that holds proc/ and sys/.
CgroupLimits find_cgroup_limits(const std::filesystem::path& root = "/");

}  // namespace mixtide::engine
