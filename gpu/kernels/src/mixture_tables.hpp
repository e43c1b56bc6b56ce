#pragma once

#include "levels.hpp"
#include "split.hpp"

namespace mixtide::gpu {

/// The quickest arithmetic that a target has for mixtures.
kernels::Level lowest_mixture_level(const Target& target);
SplitShape mixture_shape(const Target& target);

/// Where a mixture's parameters lie. Components are ordered by level. Each level's table holds the components
/// of the levels below it too, for the blocks that are out of their range.
struct MixtureTables {
  MixtureTables(const void* base, const Target& target, std::size_t count);

  int* components;  ///< The model's index of each.
  double* centre;   ///< This and the next two: the frame.
  double* scale;
  double* units;
  double* means;  ///< This and the next two: in the data's units.
  double* gains;
  double* constants;
  float* single_means;
  float* single_gains;
  float* single_constants;
  std::byte* tiles;
  std::size_t bytes;
};

/// Without moments, the components of a level keep the model's order, so that the lowest of equals wins.
PackedMixture pack_mixture(const Target& target, const GmmModel& model, algorithms::Moments moments,
                           std::span<const std::uint32_t> careful);

/// The first sweep of a diagonal mixture, as a part of another program. Scores are kept only without tensor
/// cores.
struct Scoring {
  RowOutputs outputs;
  int posteriors = 0;
  kernels::KeptScores kept;
  kernels::Partials partials;  ///< Gets each block's score.
};
kernels::RowState score_rows(Launcher& launcher, const Target& target, const PackedMixture& mixture,
                             const Buffers& buffers, const Batch& batch, const Scoring& scoring);
std::size_t scoring_scratch(const Target& target, std::size_t blocks);

}  // namespace mixtide::gpu
