#include "full_tables.hpp"

#include <cmath>
#include <numbers>
#include <utility>

#include <mixtide/algorithms/covariance.hpp>
#include <mixtide/algorithms/frame.hpp>

namespace mixtide::gpu {
namespace {

using namespace kernels;

template <class Real>
FullTables::Part<Real> carve_part(Carver& carver, std::size_t count, std::size_t bands) {
  return {carver.take<Slice<Real>>(count * bands), carver.take<Slice<Real>>(count * slices_before(bands)),
          carver.take<Real>(count)};
}

template <class Real>
FullTables::Part<Real> part_at(const FullTables::Part<Real>& first, std::size_t place, std::size_t bands) {
  return {first.means + place * bands, first.factors + place * slices_before(bands), first.constants + place};
}

/// A column's rounding error counts against the variance that the other columns leave it.
Level full_level_of(std::span<const double> mean, const algorithms::Whitening& whitening,
                    const algorithms::Frame& frame) {
  bool single = !whitening.delicate();
  double total = 0;
  for (std::size_t e = 0; e < mean.size(); ++e) {
    double precision = 0;
    for (std::size_t d = e; d < mean.size(); ++d)
      precision += whitening.matrix(d, e) * whitening.matrix(d, e) / whitening.variances[d];
    const double factor = (mean[e] - frame.centre[e]) * (mean[e] - frame.centre[e]) * precision;
    const double variance = frame.scale[e] * frame.scale[e] / precision;
    total += factor;
    single &= factor <= single_column_limit && variance >= 0x1p-40 && variance <= 0x1p40;
  }
  return single && total <= single_total_limit ? single_level : double_level;
}

void pack_doubles(const FullTables::Part<double>& part, double weight, std::span<const double> mean,
                  const algorithms::Whitening& whitening) {
  *part.constants = algorithms::log_peak(weight, whitening.variances) * std::numbers::log2e;
  for (std::size_t d = 0; d < mean.size(); ++d) {
    entry_of(part.means, d) = mean[d];
    const double gain = std::sqrt(std::numbers::log2e / 2) / std::sqrt(whitening.variances[d]);
    for (std::size_t e = 0; e <= d; ++e) entry_of(part.factors, d, e) = gain * whitening.matrix(d, e);
  }
}

void pack_full_singles(const FullTables& tables, std::size_t place, std::size_t columns, double offset) {
  const auto from = part_at(tables.doubles, place, bands_for(columns));
  const auto to = part_at(tables.singles, place, bands_for(columns));
  *to.constants = static_cast<float>(*from.constants - offset);
  for (std::size_t d = 0; d < columns; ++d) {
    entry_of(to.means, d) =
        static_cast<float>((entry_of(from.means, d) - tables.centre[d]) * tables.scale[d]);
    for (std::size_t e = 0; e <= d; ++e)
      entry_of(to.factors, d, e) = static_cast<float>(entry_of(from.factors, d, e) * tables.units[e]);
  }
}

/// Brings component order[place] to each place, along the cycles of that permutation.
void reorder(const FullTables::Part<double>& all, std::vector<int> order, std::size_t bands) {
  for (int start = 0; start < std::ssize(order); ++start) {
    int place = start;
    while (order[place] != start) {
      const auto here = part_at(all, place, bands);
      const auto there = part_at(all, order[place], bands);
      std::swap_ranges(here.means, here.means + bands, there.means);
      std::swap_ranges(here.factors, here.factors + slices_before(bands), there.factors);
      std::swap(*here.constants, *there.constants);
      place = std::exchange(order[place], place);
    }
    order[place] = place;
  }
}

}  // namespace

std::size_t turned_values(const algorithms::Workload& workload, std::size_t blocks) {
  return blocks * tiles_for(workload.block_rows) * tile_size * bands_for(workload.columns) * band_size;
}

FullTables::FullTables(const void* base, const Target& target, std::size_t count) {
  const std::size_t columns = target.workload.columns;
  Carver carver(base);
  components = carver.take<int>(count);
  centre = carver.take<double>(columns);
  scale = carver.take<double>(columns);
  units = carver.take<double>(columns);
  doubles = carve_part<double>(carver, count, bands_for(columns));
  singles = carve_part<float>(carver, target.workload.precision == Precision::float32 ? count : 0,
                              bands_for(columns));
  bytes = carver.bytes();
}

PackedMixture pack_full_mixture(const Target& target, const GmmModel& model,
                                std::span<const std::uint32_t> careful) {
  const std::size_t count = model.weights.size();
  const std::size_t columns = model.means.columns;
  PackedMixture packed{std::vector<std::byte>(FullTables(nullptr, target, count).bytes)};
  const FullTables tables(packed.parameters.data(), target, count);

  const algorithms::Frame frame = algorithms::frame_of_mixture(model);
  for (std::size_t d = 0; d < columns; ++d) {
    tables.centre[d] = frame.centre[d];
    tables.scale[d] = frame.scale[d];
    tables.units[d] = 1 / frame.scale[d];
  }
  // A component's place depends on the levels of all, so they are packed first and then moved.
  std::vector<Level> levels(count, double_level);
  for (std::size_t k = 0; k < count; ++k) {
    const algorithms::Whitening whitening = algorithms::whitening_of(model, k);
    pack_doubles(part_at(tables.doubles, k, bands_for(columns)), model.weights[k], model.means.row(k),
                 whitening);
    if (target.workload.precision == Precision::float32)
      levels[k] = full_level_of(model.means.row(k), whitening, frame);
  }
  for (const std::uint32_t k : careful) levels[k] = double_level;
  packed.order(levels, tables.components);
  reorder(tables.doubles, {tables.components, tables.components + count}, bands_for(columns));

  packed.choose_offset(tables.doubles.constants);
  for (int place = 0; place < packed.ends[single_level]; ++place)
    pack_full_singles(tables, place, columns, packed.offset);
  return packed;
}

}  // namespace mixtide::gpu
