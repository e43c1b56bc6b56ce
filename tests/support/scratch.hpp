#pragma once

#include <gtest/gtest.h>

#include <filesystem>

namespace mixtide::testing {

/// A fresh folder, removed with its contents at the end of the scope.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

/// The folder that MIXTIDE_REFERENCE_DATA names; empty if it is unset or missing.
std::filesystem::path reference_data();

#define MIXTIDE_NEEDS_REFERENCE_DATA()              \
  if (::mixtide::testing::reference_data().empty()) \
  GTEST_SKIP() << "MIXTIDE_REFERENCE_DATA does not name the reference data"

}  // namespace mixtide::testing
