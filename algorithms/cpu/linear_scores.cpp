#include <mixtide/algorithms/linear_scores.hpp>

#include <cmath>

#include "cpu/routines.hpp"

namespace mixtide::algorithms {

std::size_t Supervectors::bytes_each(const GmmModel& ubm, Precision precision) {
  const std::size_t bytes = ubm.means.values.size() * (precision == Precision::float32 ? 4 : 8);
  // An odd number of lines, or the vectors of a tile would compete for the same sets of the cache.
  return (cpu::round_up(bytes, sizeof(Line)) / sizeof(Line) | 1) * sizeof(Line);
}

Supervectors::Supervectors(const GmmModel& ubm, Precision precision, std::size_t count)
    : ubm_(ubm),
      precision_(precision),
      scales_(ubm.covariances.values),
      lines_each_(bytes_each(ubm, precision) / sizeof(Line)),
      lines_(count * lines_each_) {
  for (double& scale : scales_) scale = 1 / std::sqrt(scale);
}

template <class Gap>
void Supervectors::set(std::size_t index, double factor, Gap gap) {
  const std::size_t columns = ubm_.means.columns;
  const auto fill = [&]<class T>(T* __restrict values) {
    for (std::size_t k = 0; k < ubm_.means.rows; ++k) {
      for (std::size_t d = 0; d < columns; ++d)
        values[k * columns + d] = static_cast<T>(gap(k, d) * scales_[k * columns + d] * factor);
    }
  };
  Line* start = &lines_[index * lines_each_];
  precision_ == Precision::float32 ? fill(reinterpret_cast<float*>(start))
                                   : fill(reinterpret_cast<double*>(start));
}

void Supervectors::set_speaker(std::size_t index, std::span<const double> means) {
  set(index, 1,
      [&](std::size_t k, std::size_t d) { return means[k * ubm_.means.columns + d] - ubm_.means(k, d); });
}

void Supervectors::set_probe(std::size_t index, const SampleSums& sums, bool per_row) {
  set(index, per_row && sums.rows > 0 ? 1 / static_cast<double>(sums.rows) : 1,
      [&](std::size_t k, std::size_t d) { return sums.values[sums.layout.first(k, d)]; });
}

void Supervectors::score(std::size_t speakers, const Supervectors& of_probes, engine::Range probes,
                         double* scores, std::size_t stride) const {
  const cpu::Routines& routines = cpu::default_routines();
  const auto products =
      precision_ == Precision::float32 ? routines.single_products : routines.double_products;
  products({lines_.data(), speakers}, {&of_probes.lines_[probes.first * lines_each_], probes.size()},
           lines_each_, scores, stride);
}

}  // namespace mixtide::algorithms
