#include "mixture_tables.hpp"

#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include <mixtide/algorithms/frame.hpp>

namespace mixtide::gpu {
namespace {

using namespace kernels;

constexpr double half_log2e = std::numbers::log2e / 2;

/// Expanding (z - mean)^2 / variance cancels by a factor of mean^2 / variance. A column's factor multiplies
/// the rounding error of its variance, and the sum over the columns that of the score.
constexpr double split_column_limit = 400;
constexpr double split_total_limit = 2'000;

Level level_of(const GmmModel& model, const algorithms::Frame& frame, std::size_t k) {
  bool split = true;
  bool single = true;
  double total = 0;
  for (std::size_t d = 0; d < model.means.columns; ++d) {
    const double mean = (model.means(k, d) - frame.centre[d]) * frame.scale[d];
    const double variance = model.covariances(k, d) * frame.scale[d] * frame.scale[d];
    const double square = mean * mean;
    total += square / variance;
    // Below 1/4, a square's low part underflows, so its error stops shrinking. The first bound also keeps the
    // parameters within float16, and the second keeps them from its underflow.
    split &= square + 0.25 <= split_column_limit * variance && square + variance <= 0x1p14;
    single &= square <= single_column_limit * variance && variance >= 0x1p-40 && variance <= 0x1p40;
  }
  if (split && total <= split_total_limit) return split_level;
  return single && total <= single_total_limit ? single_level : double_level;
}

/// Orders components so that each team's lie close together, and a row gives weight to few teams. It halves
/// them across the column in which they spread most, and goes on in each half.
void form_teams(std::span<int> members, const Matrix& means, const algorithms::Frame& frame) {
  constexpr std::size_t team = team_tiles * tile_size;
  if (members.size() <= team) return;
  std::vector<double> sums(means.columns);
  std::vector<double> spreads(means.columns);
  for (const int k : members) {
    for (std::size_t d = 0; d < means.columns; ++d) {
      const double z = (means(k, d) - frame.centre[d]) * frame.scale[d];
      sums[d] += z;
      spreads[d] += z * z;
    }
  }
  for (std::size_t d = 0; d < means.columns; ++d)
    spreads[d] -= sums[d] * sums[d] / static_cast<double>(members.size());
  const std::size_t column = std::ranges::max_element(spreads) - spreads.begin();
  std::ranges::sort(members, {}, [&](int k) { return std::pair(means(k, column), k); });
  const std::size_t half = divide_up(members.size(), team) / 2 * team;
  form_teams(members.first(half), means, frame);
  form_teams(members.subspan(half), means, frame);
}

double framed_mean(const MixtureTables& tables, std::size_t at, std::size_t d) {
  return (tables.means[at] - tables.centre[d]) * tables.scale[d];
}

void pack_singles(const MixtureTables& tables, std::size_t count, std::size_t columns, double offset) {
  for (std::size_t k = 0; k < count; ++k) {
    tables.single_constants[k] = static_cast<float>(tables.constants[k] - offset);
    for (std::size_t d = 0, at = k * columns; d < columns; ++d, ++at) {
      tables.single_means[at] = static_cast<float>(framed_mean(tables, at, d));
      tables.single_gains[at] = static_cast<float>(tables.gains[at] * tables.units[d]);
    }
  }
}

template <int Steps>
void pack_split(const MixtureTables& tables, std::size_t count, std::size_t columns, double offset) {
  constexpr double lift = 1 << parameter_power;
  for (std::size_t k = 0; k < tiles_for(count) * tile_size; ++k) {
    SplitTile<Steps>& tile = tiles_at<Steps>(tables.tiles)[k / tile_size];
    const std::size_t item = k % tile_size;
    tile.first[item] = -std::numeric_limits<float>::infinity();
    if (k >= count) continue;
    // Each parameter is derived from the rounded ones before it, which keeps the peak's place and height.
    double at_mean = 0;
    for (std::size_t d = 0, at = k * columns; d < columns; ++d, ++at) {
      const double mean = framed_mean(tables, at, d);
      const double gain = tables.gains[at] * tables.units[d];
      const std::size_t feature = d / 8 * 16 + d % 8;
      const double quadratic = put_split(tile, item, feature + 8, -gain * gain * lift);
      const double linear = put_split(tile, item, feature, -2 * quadratic * mean);
      at_mean += (quadratic * mean + linear) * mean;
    }
    tile.first[item] = static_cast<float>(tables.constants[k] - offset - at_mean / lift);
  }
}

}  // namespace

Level lowest_mixture_level(const Target& target) {
  if (target.workload.precision == Precision::float64) return double_level;
  // A component's features and moments must fit in registers.
  return target.tier != Tier::plain && target.workload.columns <= 64 ? split_level : single_level;
}

SplitShape mixture_shape(const Target& target) {
  return lowest_mixture_level(target) == split_level ? SplitShape::of(2 * target.workload.columns)
                                                     : SplitShape{};
}

MixtureTables::MixtureTables(const void* base, const Target& target, std::size_t count) {
  const std::size_t columns = target.workload.columns;
  const std::size_t singles = lowest_mixture_level(target) <= single_level ? count : 0;
  Carver carver(base);
  components = carver.take<int>(count);
  centre = carver.take<double>(columns);
  scale = carver.take<double>(columns);
  units = carver.take<double>(columns);
  means = carver.take<double>(count * columns);
  gains = carver.take<double>(count * columns);
  constants = carver.take<double>(count);
  single_means = carver.take<float>(singles * columns);
  single_gains = carver.take<float>(singles * columns);
  single_constants = carver.take<float>(singles);
  tiles = carver.take<std::byte>(tiles_for(count) * mixture_shape(target).tile_bytes());
  bytes = carver.bytes();
}

PackedMixture pack_mixture(const Target& target, const GmmModel& model, algorithms::Moments moments,
                           std::span<const std::uint32_t> careful) {
  const std::size_t count = model.weights.size();
  const std::size_t columns = model.means.columns;
  PackedMixture packed{std::vector<std::byte>(MixtureTables(nullptr, target, count).bytes)};
  const MixtureTables tables(packed.parameters.data(), target, count);

  const algorithms::Frame frame = algorithms::frame_of_mixture(model);
  for (std::size_t d = 0; d < columns; ++d) {
    tables.centre[d] = frame.centre[d];
    tables.scale[d] = frame.scale[d];
    tables.units[d] = 1 / frame.scale[d];
  }
  std::vector<Level> levels(count);
  for (std::size_t k = 0; k < count; ++k)
    levels[k] = std::max(level_of(model, frame, k), lowest_mixture_level(target));
  for (const std::uint32_t k : careful) levels[k] = double_level;

  packed.order(levels, tables.components);
  if (moments != algorithms::Moments::none) {
    form_teams(std::span(tables.components, packed.ends[split_level]), model.means, frame);
  }

  const std::vector<double> peaks = algorithms::log_peaks(model);
  for (std::size_t place = 0; place < count; ++place) {
    const int k = tables.components[place];
    tables.constants[place] = peaks[k] * std::numbers::log2e;
    for (std::size_t d = 0; d < columns; ++d) {
      tables.means[place * columns + d] = model.means(k, d);
      tables.gains[place * columns + d] = std::sqrt(half_log2e) / std::sqrt(model.covariances(k, d));
    }
  }

  packed.choose_offset(tables.constants);
  pack_singles(tables, packed.ends[single_level], columns, packed.offset);
  mixture_shape(target).visit(
      [&](auto steps) { pack_split<steps>(tables, packed.ends[split_level], columns, packed.offset); });
  return packed;
}

}  // namespace mixtide::gpu
