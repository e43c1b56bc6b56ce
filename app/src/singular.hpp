#pragma once

#include <fmt/format.h>

#include <span>
#include <string>

#include <mixtide/algorithms/covariance.hpp>
#include <mixtide/engine/context.hpp>

namespace mixtide::app {

/// Warns if covariances of these mixtures, which `name` holds, will not factorise as they are.
inline void warn_if_singular(const engine::Context& context, std::span<const GmmModel> mixtures,
                             const std::string& name) {
  if (!context.ranks().is_root()) return;
  std::size_t count = 0;
  for (const GmmModel& mixture : mixtures) count += algorithms::singular_covariances(mixture);
  if (count == 0) return;
  context.warn(fmt::format(
      "{} covariance(s) of {} are singular, and were raised to a millionth of their diagonal", count, name));
}

}  // namespace mixtide::app
