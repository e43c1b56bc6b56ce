#pragma once

#include <filesystem>
#include <optional>

#include <mixtide/algorithms/trainer.hpp>
#include <mixtide/io/folder_store.hpp>

#include "checkpoints.hpp"

namespace mixtide::app {

/// The mixture of one label.
struct LabelFit {
  algorithms::Fit fit;
  double weight = 0;  ///< Of its rows.
  void transfer(engine::Archive& archive) { archive(fit, weight); }
};

/// MODEL.checkpoint for a classifier: what the job is, the mixtures that are finished, and the ordinary
/// checkpoint of the one in training. All is collective.
class LabelCheckpoints {
 public:
  /// Throws UsageError if the folder is for another identity.
  LabelCheckpoints(engine::Context& context, const RunOptions& run, const Provenance& identity,
                   std::size_t iterations);

  /// For the training of a label, whose checkpoints go beside it. Empty if none are wanted.
  std::filesystem::path output(std::size_t label) const;
  /// Nothing unless it was finished under the same limit on iterations.
  std::optional<LabelFit> finished(engine::Context& context, std::size_t label) const;
  void keep(engine::Context& context, std::size_t label, LabelFit& fit);

  /// Not collective.
  void remove(const engine::Context& context);
  /// After an error. Removes a folder that ordinary training would not have made yet. Not collective.
  void remove_if_early(const engine::Context& context);
  std::string name() const { return job_.name(); }

 private:
  void remove_labels() const;

  const RunOptions& run_;
  std::size_t iterations_;
  Checkpoints job_;
  io::FolderStore store_;
  bool resumed_;
  engine::Stopwatch clock_;
};

}  // namespace mixtide::app
