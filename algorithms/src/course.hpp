#pragma once

#include <cmath>
#include <cstddef>
#include <vector>

#include <mixtide/engine/archive.hpp>

namespace mixtide::algorithms {

/// How an iterative method has gone so far.
struct Course {
  std::vector<double> history;  ///< The score measured in each iteration, before its update.
  std::vector<double> seconds;
  std::size_t reseeded = 0;
  std::size_t settled_from = 0;  ///< The first entry of the history after the latest re-seeding.
  bool converged = false;

  /// Notes an iteration whose update re-seeded `moved` components. It converges if its score is within
  /// `tolerance` of the one before, and no re-seeding came between or after them.
  void record(double score, double tolerance, std::size_t moved, double wall_seconds) {
    converged = moved == 0 && history.size() > settled_from && std::fabs(score - history.back()) < tolerance;
    history.push_back(score);
    seconds.push_back(wall_seconds);
    reseeded += moved;
    if (moved > 0) settled_from = history.size();
  }

  bool over(std::size_t iterations) const { return converged || history.size() >= iterations; }
  void transfer(engine::Archive& archive) { archive(history, seconds, reseeded, settled_from, converged); }
};

}  // namespace mixtide::algorithms
