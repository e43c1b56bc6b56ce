#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace mixtide::fuzz {

/// One parser, as libFuzzer and the seeded mutations call it.
struct Target {
  std::string_view name;
  std::vector<std::string> (*seeds)();  ///< Inputs that it accepts.
  /// Writes its files in `folder`. Throws an Error if it refuses the input.
  void (*parse)(std::string_view input, const std::filesystem::path& folder);

  /// Any exception but an Error is a fault, and passes through.
  bool accepts(std::string_view input, const std::filesystem::path& folder) const;
};

std::span<const Target> targets();

}  // namespace mixtide::fuzz
