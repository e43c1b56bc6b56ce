#include <cmath>
#include <limits>
#include <vector>

#include <mixtide/algorithms/frame.hpp>

#include "planning.hpp"
#include "split.hpp"

namespace mixtide::gpu {
namespace {

using algorithms::Moments;
using algorithms::SumLayout;
using namespace kernels;

constexpr float never = -std::numeric_limits<float>::infinity();

/// The arithmetic of the first search. Whatever it is, float64 has the last word.
Level search_level(const Target& target) {
  if (target.workload.precision == Precision::float64) return double_level;
  return target.tier == Tier::plain ? single_level : split_level;
}

SplitShape split_shape(const Target& target) {
  return search_level(target) == split_level ? SplitShape::of(target.workload.columns) : SplitShape{};
}

Doubt doubt_of(const Target& target) {
  const auto columns = static_cast<double>(target.workload.columns);
  // Each bound is doubled, since two scores are compared.
  if (search_level(target) == single_level) {
    // Rounding z and c, then sums of 32 terms, then the sum of those.
    return {0, 0x1p-23 * (40 + columns / 32), 0x1p-100, single_range};
  }
  // Doubled again, since scores are half squares. Splitting both operands and dropping low x low costs
  // 3 * 2^-22 of |z| |c|, and each step truncates by at most 2^-21 of it. Each chunk's addition rounds a sum
  // of at most 1.5 reach^2, and low parts underflow at 2^-25.
  const SplitShape shape = split_shape(target);
  const double additions = 0x1p-22 * 1.5 * static_cast<double>(shape.chunks + 2);
  return {0x1p-19 * (2 + shape.steps) + additions, additions, 0x1p-22 * std::sqrt(columns), split_range};
}

struct Tables {
  Tables(const void* base, const Target& target, std::size_t count) {
    const std::size_t columns = target.workload.columns;
    const std::size_t singles = search_level(target) == single_level ? count : 0;
    const SplitShape shape = split_shape(target);
    Carver carver(base);
    centres = carver.take<double>(count * columns);
    zeros = carver.take<double>(count);
    origin = carver.take<double>(columns);
    scale = carver.take<double>(columns);
    single_centres = carver.take<float>(singles * columns);
    single_constants = carver.take<float>(singles);
    tiles = carver.take<std::byte>(tiles_for(count) * shape.chunks * shape.tile_bytes());
    bytes = carver.bytes();
  }

  double* centres;
  double* zeros;
  double* origin;
  double* scale;
  float* single_centres;
  float* single_constants;
  std::byte* tiles;
  std::size_t bytes;
};

struct ClusterScratch {
  ClusterScratch(const void* base, const Target& target, const SumLayout& sums, std::size_t blocks) {
    const algorithms::Workload& workload = target.workload;
    const std::size_t rows = blocks * workload.block_rows;
    const std::size_t row_tiles = blocks * tiles_for(workload.block_rows);
    const std::size_t clusters = sums.moments == Moments::none ? 0 : sums.components;
    const std::size_t capacity = std::min(clusters, workload.block_rows);
    const SplitShape shape = split_shape(target);
    Carver carver(base);
    nearest = {carver.take<std::int32_t>(rows), carver.take<double>(rows)};
    wanted_tiles = carver.take<int>(row_tiles);
    framed = carver.take<float>(search_level(target) == single_level ? rows * workload.columns : 0);
    tiles = carver.take<std::byte>(row_tiles * shape.chunks * shape.tile_bytes());
    groups = {carver.take<std::uint16_t>(rows), carver.take<Segment>(blocks * capacity),
              carver.take<int>(blocks * clusters), static_cast<int>(clusters), static_cast<int>(capacity)};
    partials.stride = 1 + capacity * sums.stride();
    partials.values = carver.take<double>(blocks * partials.stride);
    bytes = carver.bytes();
  }

  Nearest nearest{};
  int* wanted_tiles;
  float* framed;
  std::byte* tiles;
  Groups groups{};
  Partials partials{};
  std::size_t bytes;
};

/// A centre out of range never wins the first search. A row that it could be nearest to is then in doubt.
bool frame_centre(const Tables& tables, std::span<const double> centre, double range,
                  std::vector<double>& z) {
  z.resize(centre.size());
  for (std::size_t d = 0; d < z.size(); ++d) z[d] = (centre[d] - tables.origin[d]) * tables.scale[d];
  return std::ranges::all_of(z, [&](double value) { return std::fabs(value) <= range; });
}

void pack_singles(const Tables& tables, const Matrix& centres) {
  std::vector<double> z;
  for (std::size_t k = 0; k < centres.rows; ++k) {
    if (frame_centre(tables, centres.row(k), single_range, z)) {
      std::ranges::copy(z, tables.single_centres + k * centres.columns);
    } else {
      tables.single_constants[k] = never;
    }
  }
}

template <int Steps>
void pack_split(const Tables& tables, const Matrix& centres, std::size_t chunks) {
  constexpr std::size_t width = 16 * Steps;
  std::vector<double> z;
  for (std::size_t k = 0; k < tiles_for(centres.rows) * tile_size; ++k) {
    SplitTile<Steps>* tiles = tiles_at<Steps>(tables.tiles) + k / tile_size * chunks;
    float& constant = tiles[0].first[k % tile_size];
    constant = never;
    if (k >= centres.rows || !frame_centre(tables, centres.row(k), split_range, z)) continue;
    double square = 0;
    for (std::size_t d = 0; d < z.size(); ++d) {
      put_split(tiles[d / width], k % tile_size, d % width, z[d]);
      square += z[d] * z[d];
    }
    constant = static_cast<float>(-square / 2);
  }
}

class ClusterProgram final : public Program {
 public:
  ClusterProgram(const Target& target, const Matrix& centres, Moments moments, bool by_row)
      : target_(target),
        sums_{centres.rows, centres.columns, moments},
        by_row_(by_row),
        parameters_(Tables(nullptr, target, centres.rows).bytes) {
    const Tables tables(parameters_.data(), target, centres.rows);
    std::ranges::copy(centres.values, tables.centres);
    if (search_level(target) == double_level) return;
    // A typical centre lies 64 from the origin: far from both ends of float16's range.
    const algorithms::Frame frame = algorithms::frame_of_centres(centres);
    std::ranges::copy(frame.centre, tables.origin);
    std::fill_n(tables.scale, centres.columns, 64 * frame.scale[0]);
    if (search_level(target) == single_level) pack_singles(tables, centres);
    const SplitShape shape = split_shape(target);
    shape.visit([&](auto steps) { pack_split<steps>(tables, centres, shape.chunks); });
  }

  std::span<const std::byte> parameters() const override { return parameters_; }
  SumLayout sums() const override { return sums_; }

  void enqueue(Launcher& launcher, const Buffers& buffers, const Batch& batch) const override {
    const Work work(target_, batch);
    const Tables tables(buffers.parameters, target_, sums_.components);
    ClusterScratch scratch(buffers.scratch, target_, sums_, work.blocks);
    if (by_row_) scratch.nearest = {batch.outputs.assignments, batch.outputs.scores};

    assign(launcher, work, tables, scratch);
    launch(
        launcher, work.blocks,
        TotalScores{
            .rows = work.rows, .state = {scratch.nearest.squares}, .unit = 1, .partials = scratch.partials});
    if (sums_.moments != Moments::none) {
      const int orders = static_cast<int>(sums_.moments) - 1;
      launch(launcher, work.blocks, GroupRows{work.rows, scratch.nearest.assignments, scratch.groups});
      launch(launcher, work.blocks * grid_for(scratch.groups.capacity * (orders > 0 ? sums_.columns : 1)),
             ClusterSums{work.rows, scratch.groups, tables.centres, orders, scratch.partials});
    }
    fold(launcher, *this, buffers.accumulator, scratch.partials, work.blocks, scratch.groups.slots);
  }

 private:
  void assign(Launcher& launcher, const Work& work, const Tables& tables,
              const ClusterScratch& scratch) const {
    const auto count = static_cast<int>(sums_.components);
    const FrameView frame{tables.origin, tables.scale};
    const Level level = search_level(target_);
    if (level == single_level) {
      launch(launcher, work.tiles, FrameRows{work.rows, frame, scratch.framed});
      launch(launcher, work.tiles,
             PlainNearest<float>{work.framed(scratch.framed),
                                 {tables.single_centres, nullptr, tables.single_constants},
                                 count,
                                 nullptr,
                                 scratch.nearest});
    }
    const SplitShape shape = split_shape(target_);
    shape.visit(target_.tier, [&]<Tier tier, int Steps>(std::integral_constant<Tier, tier>,
                                                        std::integral_constant<int, Steps>) {
      const auto chunks = static_cast<int>(shape.chunks);
      const auto search = [&]<class Search>(std::type_identity<Search>) {
        launch(launcher, work.blocks * divide_up(work.tiles_per_block, Search::groups),
               Search{work.rows, tiles_at<Steps>(scratch.tiles), tiles_at<Steps>(tables.tiles), count, chunks,
                      scratch.nearest});
      };
      launch(launcher, work.tiles * shape.chunks,
             SplitRows<Steps>{work.rows, frame, tiles_at<Steps>(scratch.tiles), chunks});
      if (chunks == 1) {
        search(std::type_identity<TensorNearest<tier, Steps, false>>{});
      } else if constexpr (Steps == 8) {
        search(std::type_identity<TensorNearest<tier, Steps, true>>{});
      }
    });
    if (level != double_level) {
      launch(launcher, work.tiles,
             SettleNearest{work.rows, frame, tables.centres, count, doubt_of(target_), scratch.nearest,
                           scratch.wanted_tiles});
    }
    launch(launcher, work.tiles,
           PlainNearest<double>{work.rows,
                                {tables.centres, nullptr, tables.zeros},
                                count,
                                level == double_level ? nullptr : scratch.wanted_tiles,
                                scratch.nearest});
  }

  Target target_;
  SumLayout sums_;
  bool by_row_;
  std::vector<std::byte> parameters_;
};

}  // namespace

Footprint cluster_footprint(const Target& target, std::size_t blocks) {
  const algorithms::Workload& workload = target.workload;
  const std::size_t most = std::max(workload.centres, workload.clusters);
  if (most == 0) return {};
  return {.parameters = Tables(nullptr, target, most).bytes,
          .scratch = std::max(
              ClusterScratch(nullptr, target, {most, workload.columns, Moments::count}, blocks).bytes,
              ClusterScratch(nullptr, target, {workload.clusters, workload.columns, Moments::second}, blocks)
                  .bytes)};
}

std::unique_ptr<Program> cluster_sums_program(const Target& target, const Matrix& centres, Moments moments) {
  return std::make_unique<ClusterProgram>(target, centres, moments, false);
}

std::unique_ptr<Program> nearest_program(const Target& target, const Matrix& centres) {
  return std::make_unique<ClusterProgram>(target, centres, Moments::none, true);
}

}  // namespace mixtide::gpu
