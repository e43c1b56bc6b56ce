#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <mixtide/engine/context.hpp>
#include <mixtide/io/folder_store.hpp>

#include "fingerprint.hpp"

namespace mixtide::app {

/// Remembers which stages have finished in an output folder, from what, and with which files and figures.
class StageRecords {
 public:
  /// With `fresh`, it knows of no earlier run.
  StageRecords(const std::filesystem::path& folder, bool fresh)
      : folder_(folder / ".stages"), store_(folder_), fresh_(fresh) {}

  struct Stage {
    std::string name;
    Fingerprint fingerprint;
    std::vector<std::filesystem::path> outputs;
    /// Saves or restores what the stage found.
    std::function<void(engine::Archive&)> transfer;
  };

  /// Collective. Restores the stage and returns true, if it has finished with this fingerprint and its
  /// outputs are as it left them. Otherwise calls `work` and records that. Different stages may overlap.
  bool reuse_or(engine::Context& context, const Stage& stage, const std::function<void()>& work);
  /// Forgets a stage and removes its outputs, if it was ever recorded: others' files of those names stay.
  void discard(const std::string& name, const std::vector<std::filesystem::path>& outputs);

 private:
  engine::Bytes recall(const Stage& stage) const;

  std::filesystem::path folder_;
  io::FolderStore store_;
  bool fresh_;
};

}  // namespace mixtide::app
