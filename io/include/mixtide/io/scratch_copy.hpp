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
  /// Why it has stopped keeping rows, such as a full disk; empty while it has not. The rows stay right.
  virtual std::string trouble() const = 0;
};

/// Not collective. Throws if no file can be made in the folder. The source outlives the result.
std::unique_ptr<ScratchCopy> make_scratch_copy(const engine::Source& source,
                                               const std::filesystem::path& folder);

}  // namespace mixtide::io
