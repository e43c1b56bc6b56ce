#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <string>

#include <mixtide/algorithms/trainer.hpp>

#include "support/thread_ranks.hpp"

namespace mixtide::testing {

/// Where a test's algorithm runs.
struct Rig {
  RankSetup ranks = {};
  Precision precision = Precision::float32;
  std::size_t vector_bits = 512;
  std::size_t block_rows = 256;
  bool stored_as_float = false;  ///< The rows must then be exact in float32.
  bool restore_every_step = false;
};

/// Runs `body` on each rank, with the CPU's kernels bound to `rows`.
void with_workspace(const Matrix& rows, const Rig& rig,
                    const std::function<void(const algorithms::Workspace&)>& body);

struct Trained : algorithms::Fit {
  std::string warnings;
  const KMeansModel& kmeans() const { return std::get<KMeansModel>(model); }
  const GmmModel& mixture() const { return std::get<GmmModel>(model); }
};

/// The last rank's result of the first restart.
Trained train(const Matrix& rows, const KMeansOptions& options, Rig rig = {});
Trained train(const Matrix& rows, const GmmOptions& options, Rig rig = {});

Matrix column_of(std::initializer_list<double> values);
Matrix rounded_to_float(Matrix rows);

}  // namespace mixtide::testing
