#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>

#include <mixtide/engine/context.hpp>
#include <mixtide/io/folder_store.hpp>

namespace mixtide::app {

/// The folder MODEL.checkpoint. It holds the two latest checkpoints, written in turns, so that one is whole
/// whatever happens to the other. For one rank.
class CheckpointFiles {
 public:
  using Contents = std::function<void(engine::Archive&)>;

  explicit CheckpointFiles(const std::filesystem::path& model);
  std::string name() const { return folder_.string(); }

  /// The contents of the latest whole checkpoint; empty if there is no checkpoint. Warns of a damaged one.
  /// Throws if all are damaged, or one is from a later release.
  engine::Bytes load(const engine::Context& context);
  void save(const Contents& contents);
  /// Also the folder, unless it holds something else.
  void remove();

 private:
  std::filesystem::path folder_;
  io::FolderStore store_;
  std::uint64_t latest_ = 0;  ///< Checkpoints are numbered from 1.
};

}  // namespace mixtide::app
