#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>

#include "hdf5.hpp"

namespace mixtide::io {

/// For ArrayHeader::front_end. Needs the Lock.
std::uint32_t front_end_hash(hid_t file);

/// The one front end that made the files of an input, as far as they say.
class FrontEndRecord {
 public:
  bool knows(std::uint32_t hash) const { return hash == 0 || hashes_.contains(hash); }
  /// Reads the file's settings. Throws if they differ from an earlier file's.
  void add(std::uint32_t hash, const std::filesystem::path& file);
  const std::string& settings() const { return settings_; }

 private:
  std::set<std::uint32_t> hashes_;
  std::string settings_;
  std::filesystem::path first_file_;
};

}  // namespace mixtide::io
