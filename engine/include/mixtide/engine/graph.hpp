#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include <mixtide/engine/context.hpp>

namespace mixtide::engine {

using StageId = std::size_t;

struct Stage {
  std::string name;
  std::function<void(Context&)> run;
  std::vector<StageId> after = {};  ///< Stages added earlier.
  std::vector<int> ranks = {};      ///< The group that runs it; empty for all.
  /// Makes blocking MPI calls, as parallel HDF5 does. Such stages run one at a time, in the order added.
  bool exclusive = false;
};

/// Named stages and their dependencies. Every rank builds and runs the same graph.
class Graph {
 public:
  StageId add(Stage stage);

  /// Collective. Runs each stage once those before it have finished on its ranks; independent stages overlap,
  /// each with a communicator of its own. A chain on all ranks runs on the calling thread. If a stage throws
  /// on any rank, the running ones are cancelled, the rest do not start, and every rank throws that error.
  /// `ranks` stays usable.
  void run(Job& job, Communicator& ranks) const;

  const std::vector<Stage>& stages() const { return stages_; }
  /// In Graphviz's language.
  std::string to_dot() const;

 private:
  std::vector<Stage> stages_;
};

}  // namespace mixtide::engine
