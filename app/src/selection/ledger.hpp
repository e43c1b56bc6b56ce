#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "../checkpoint_files.hpp"
#include "trial.hpp"

namespace mixtide::app {

/// DIR/trials.checkpoint: a search's checkpoints, and the records of its finished fits, which so take no
/// memory. Only the first rank touches the disk. Without a folder, it keeps nothing.
class Ledger {
 public:
  static constexpr std::size_t page_records = 1024;
  using State = std::function<void(engine::Archive&)>;

  /// `state` transfers all else that the search needs to go on. `run` outlives it.
  Ledger(const RunOptions& run, const Provenance& identity, bool is_root, State state);

  /// Collective. Restores the state and returns true if there is a checkpoint. Throws UsageError if that is
  /// for another search.
  bool resume(engine::Context& context);
  bool saves() const { return kept_ && run_.checkpoint.when != CheckpointOptions::When::never; }
  void save();
  /// Periodic saves take at most a tenth of the time. A failure is only a warning.
  void save_if_due(const engine::Context& context);
  std::string name() const { return files_.name(); }

  void add(const TrialRecord& record);
  void for_each(const std::function<void(const TrialRecord&)>& visit) const;
  void remove();

 private:
  void require_identity(const std::vector<std::string>& stored) const;

  const RunOptions& run_;
  std::vector<std::string> identity_;  ///< Names and values in turn.
  bool kept_;
  bool is_root_;
  State state_;
  CheckpointFiles files_;
  io::FolderStore pages_;
  std::uint64_t full_pages_ = 0;
  std::vector<TrialRecord> open_page_;
  engine::Stopwatch since_save_;
  double save_seconds_ = 0;
};

}  // namespace mixtide::app
