#pragma once

#include <cstddef>
#include <optional>

#include <mixtide/algorithms/trainer.hpp>
#include <mixtide/engine/journal.hpp>
#include <mixtide/mixtide.hpp>

#include "checkpoint_files.hpp"

namespace mixtide::app {

/// A training job between two steps.
struct Snapshot {
  algorithms::ColumnSummary columns;  ///< Empty before the first step.
  std::size_t restart = 0;
  std::size_t iterations = 0;  ///< Done in that restart's last phase.
  engine::Bytes trainer;       ///< Empty before the restart's first step.
  engine::Bytes best;          ///< The best Fit of the earlier restarts, if any.

  void transfer(engine::Archive& archive);
};

/// Keeps a training job's checkpoints: the latest Snapshot, and the journal of the step that follows it. The
/// first rank holds both, so it can save them even after the ranks have stopped talking.
class Checkpoints {
 public:
  static engine::Need need(const algorithms::Workload& workload, bool relocates);

  /// `identity` names all that decides the model, except the limit on `iterations` and what decides only
  /// its last bits: the `arithmetic`, which is the release and the model of processor.
  Checkpoints(const RunOptions& run, const Provenance& identity, std::size_t iterations,
              std::string arithmetic, bool is_root);

  /// Collective, first. Loads snapshot() and the journal on all ranks, and returns true, if there is a
  /// checkpoint. Throws UsageError if it is for another identity.
  bool resume(engine::Context& context);

  /// After resume(), it counts on the first rank only.
  Snapshot& snapshot() { return snapshot_; }
  /// Null if nothing is to be saved.
  engine::Journal* journal() { return saves() ? &journal_ : nullptr; }
  bool saves() const { return run_.checkpoint.when != CheckpointOptions::When::never; }

  /// Collective. Call it before each step but a resumed one, with snapshot() brought up to date. A step
  /// `within_iteration` is a later batch of online training.
  void begin_step(engine::Context& context, bool within_iteration = false);
  /// After the job has ended early; no communication. True if a checkpoint now holds its state.
  bool save_at_exit();
  /// After the model is saved.
  void remove(const engine::Context& context);
  std::string name() const { return files_.name(); }

 private:
  void save();
  void save_or_warn(const engine::Context& context);
  void require_identity(const std::vector<std::string>& stored) const;
  void adopt_iterations(std::size_t stored);

  const RunOptions& run_;
  std::vector<std::string> identity_;  ///< Names and values in turns.
  std::size_t iterations_;
  std::string arithmetic_;
  bool is_root_;
  CheckpointFiles files_;
  Snapshot snapshot_;
  engine::Journal journal_;
  bool begun_ = false;  ///< Whether the folder is ours to write.
};

}  // namespace mixtide::app
