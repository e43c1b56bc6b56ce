#pragma once

#include <cstddef>
#include <vector>

#include <mixtide/engine/archive.hpp>
#include <mixtide/engine/dataset.hpp>

namespace mixtide::algorithms {

/// How the models of one training run have scored on the hold-out.
struct HoldoutRecord {
  std::vector<double> history;  ///< Of the start, and then after each update.
  std::size_t kept = 0;         ///< Which of those models the run would end with.
  engine::Bytes kept_state;     ///< With patience, the method as it was then.
  std::vector<double> seconds;  ///< Of all iterations, once the run has ended.

  double score() const { return history[kept]; }
  void transfer(engine::Archive& archive) { archive(history, kept, kept_state, seconds); }
};

/// Rows that the last phase of training scores and does not learn from.
struct Holdout {
  /// A companion of the training rows, so that the same kernels serve it.
  engine::Dataset& data;
  /// Unless 0, training ends after this many updates without a better score, and keeps the best model.
  std::size_t patience = 0;
  /// Part of the state between two steps, like the Trainer's own.
  HoldoutRecord record = {};
};

}  // namespace mixtide::algorithms
