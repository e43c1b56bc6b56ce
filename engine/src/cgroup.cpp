#include "cgroup.hpp"

#include <algorithm>
#include <fstream>
#include <string>

namespace mixtide::engine {
namespace {

/// Number `index` in a cgroup file. No file, "max" and -1 all mean that there is no limit.
std::uint64_t number(const std::filesystem::path& file, int index = 0) {
  std::ifstream in(file);
  std::int64_t value = 0;
  for (int i = 0; i <= index; ++i) in >> value;
  return in && value > 0 ? static_cast<std::uint64_t>(value) : unlimited;
}

void tighten(CgroupLimits& limits, const std::filesystem::path& group) {
  limits.memory =
      std::min({limits.memory, number(group / "memory.max"), number(group / "memory.limit_in_bytes")});
  const auto quota = std::min(number(group / "cpu.max"), number(group / "cpu.cfs_quota_us"));
  const auto period = std::min(number(group / "cpu.max", 1), number(group / "cpu.cfs_period_us"));
  if (quota != unlimited && period != unlimited) {
    limits.cores = std::min(limits.cores, (quota + period - 1) / period);
  }
}

}  // namespace

CgroupLimits find_cgroup_limits(const std::filesystem::path& root) {
  CgroupLimits limits;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(std::getline(std::getline(groups, id, ':'), controllers, ':'), path);) {
    std::filesystem::path group = root / "sys/fs/cgroup" / controllers;
    tighten(limits, group);
    for (const auto& part : std::filesystem::path(path).relative_path()) tighten(limits, group /= part);
  }
  return limits;
}

}  // namespace mixtide::engine
