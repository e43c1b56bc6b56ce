#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include <mixtide/engine/source.hpp>

namespace mixtide::io {

/// The rows of another source, kept as they are first read in a file on this rank's scratch disk, so that
/// later passes need not decode them. The file has no name, so it goes with the process, however that ends.
class ScratchCopy : public engine::Source {
 public:
  /// Before any read; without this it keeps nothing. Throws if no file can be made in the folder.
  virtual void keep_in(const std::filesystem::path& folder) = 0;
  /// Why it has stopped keeping rows, such as a full disk; empty while it has not. The rows stay right.
  virtual std::string trouble() const = 0;
};

/// The source outlives the result.
std::unique_ptr<ScratchCopy> make_scratch_copy(const engine::Source& source);

}  // namespace mixtide::io
