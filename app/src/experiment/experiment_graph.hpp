#pragma once

#include <atomic>

#include <mixtide/experiment.hpp>
#include <mixtide/io/protocol.hpp>

#include "../resources.hpp"

namespace mixtide::app {

/// How an experiment's stages share the budget.
struct Overlap {
  /// If not, they form a chain, which goes on from an attempt in which they were allowed to.
  bool allowed = true;
  std::atomic<bool> happened = false;  ///< On this rank; also set if the run then fails.
};

/// Collective. The options have been checked, and the output folder exists.
speaker::Experiment run_experiment_graph(Resources& resources, const speaker::Corpus& corpus,
                                         const io::Protocol& protocol, const speaker::Recipe& recipe,
                                         const RunOptions& run, Overlap& overlap);

}  // namespace mixtide::app
