#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <span>
#include <string_view>

namespace mixtide::io {

/// A file that appears whole or not at all. A symbolic link is followed and kept; a device or a pipe, such as
/// /dev/null or /dev/stdout, is written to and never replaced. Not collective: one rank writes.
class OutputFile {
 public:
  /// Proves that `path` can be written, or throws an Error that says why not. Leaves nothing on disk.
  explicit OutputFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }

  /// Replaces the contents, or throws and leaves them as they were.
  void write(std::span<const std::byte> bytes) const;
  void write(std::string_view text) const { write(std::as_bytes(std::span(text))); }

  using Append = std::function<void(std::string_view)>;
  /// The same, for contents too large to hold at once.
  void write_in_pieces(const std::function<void(const Append&)>& produce) const;

 private:
  std::filesystem::path path_;
};

/// Whether the path is a device, a pipe, or an open descriptor such as /dev/stdout, wherever that leads.
bool is_stream(const std::filesystem::path& path);

}  // namespace mixtide::io
