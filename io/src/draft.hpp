#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "file.hpp"

namespace mixtide::io {

/// A hidden file that becomes `output` when committed, and is removed otherwise. Errors name the output.
class Draft {
 public:
  enum class Sync : bool { no, yes };

  static bool is_draft(const std::filesystem::path& file);

  explicit Draft(std::filesystem::path output);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  /// Where the bytes are until commit().
  const std::filesystem::path& path() const { return path_; }
  void append(std::span<const std::byte> bytes);
  /// Allocates disk space for the first `bytes`, so that writing them cannot run out of it.
  void reserve(std::uint64_t bytes);
  void commit(Sync sync = Sync::yes);
  /// Commits all, or throws and leaves their outputs as they were. Not even a crash mixes new files with old.
  static void commit_together(std::span<Draft* const> drafts);

 private:
  void find_target();
  void make_ready(Sync sync) const;
  void create(const std::filesystem::path& folder);
  void write_all(int descriptor, std::span<const std::byte> bytes) const;
  void copy_to_stream() const;
  [[noreturn]] void fail(const std::string& cause) const;

  std::filesystem::path output_;
  std::filesystem::path target_;  ///< The output with links followed; empty for a device or a pipe.
  std::filesystem::path path_;
  Descriptor descriptor_;
  int own_stream_ = -1;  ///< The descriptor of this process that the output names, as /dev/stdout does.
};

}  // namespace mixtide::io
