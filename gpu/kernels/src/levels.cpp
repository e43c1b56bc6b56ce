#include "levels.hpp"

#include <cmath>
#include <iterator>

namespace mixtide::gpu {

using namespace kernels;

void PackedMixture::order(std::span<const Level> levels, int* components) {
  int placed = 0;
  for (const Level level : {split_level, single_level, double_level}) {
    for (std::size_t k = 0; k < levels.size(); ++k) {
      if (levels[k] == level) components[placed++] = static_cast<int>(k);
    }
    ends[level] = placed;
  }
}

void PackedMixture::choose_offset(const double* constants) {
  std::vector<double> finite;
  std::copy_if(constants, constants + ends[single_level], std::back_inserter(finite),
               [](double value) { return std::isfinite(value); });
  if (finite.empty()) return;
  const auto middle = finite.begin() + static_cast<std::ptrdiff_t>(finite.size() / 2);
  std::ranges::nth_element(finite, middle);
  // A whole number, so that adding it to a float32 score in float64 can be undone.
  offset = std::round(*middle);
}

Stage PackedMixture::stage(Level level, const int* block_levels, const int* components) const {
  return {.levels = block_levels,
          .level = level,
          .begin = level == split_level ? 0 : ends[level - 1],
          .end = ends[level],
          .components = components,
          .offset = level == double_level ? 0 : offset};
}

BlockLevels::BlockLevels(Carver& carver, const algorithms::Workload& workload, algorithms::Moments moments,
                         std::size_t blocks)
    : levels(carver.take<int>(blocks)) {
  if (!workload.weighted || moments == algorithms::Moments::none) return;
  greatest = carver.take<double>(blocks);
  by_row = carver.take<Grade>(blocks * workload.block_rows);
  grade_levels = carver.take<int>(grades * blocks);
}

void BlockLevels::reset(Launcher& launcher, const Work& work, Level lowest) const {
  launch(launcher, grid_for(work.blocks), ResetLevels{levels, static_cast<int>(work.blocks), lowest});
}

void BlockLevels::grade_weights(Launcher& launcher, const Work& work) const {
  if (greatest == nullptr) return;
  launch(launcher, work.blocks, GradeWeights{work.rows, levels, greatest, by_row, grade_levels});
}

}  // namespace mixtide::gpu
