#pragma once

#include <array>
#include <span>
#include <vector>

#include "planning.hpp"

/// What mixtures of all covariance types share: the choice of arithmetic, by component and by block.
namespace mixtide::gpu {

/// The plain kernels subtract the mean first, so in float32 their errors grow only with the root of mean^2 /
/// variance. These bound that factor in each column, and its sum.
inline constexpr double single_column_limit = 40'000;
inline constexpr double single_total_limit = 1e6;

struct PackedMixture {
  std::vector<std::byte> parameters;  ///< The tables of its covariance type.
  std::array<int, 3> ends{};          ///< By level: how many components are at it or below.
  double offset = 0;                  ///< Taken off the constants below float64, to keep scores small.

  /// Sets `ends`, and lists the components by level. Those of one level keep the model's order.
  void order(std::span<const kernels::Level> levels, int* components);
  /// After order(), from the constants in that order.
  void choose_offset(const double* constants);

  bool has_singles() const { return ends[kernels::single_level] > 0; }
  kernels::Stage stage(kernels::Level level, const int* block_levels, const int* components) const;
};

/// Scratch memory for the levels of a batch's blocks, and for what GradeWeights finds.
struct BlockLevels {
  BlockLevels() = default;
  BlockLevels(Carver& carver, const algorithms::Workload& workload, algorithms::Moments moments,
              std::size_t blocks);

  void reset(Launcher& launcher, const Work& work, kernels::Level lowest) const;
  /// Nothing, unless weighted moments are wanted.
  void grade_weights(Launcher& launcher, const Work& work) const;

  int* levels = nullptr;
  double* greatest = nullptr;  ///< This and the next two are null unless weighted moments are wanted.
  kernels::Grade* by_row = nullptr;
  int* grade_levels = nullptr;
};

}  // namespace mixtide::gpu
