#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include <mixtide/algorithms/sample_sums.hpp>

namespace mixtide::algorithms {

/// Speakers and probes as vectors whose dot product is the linear score: the sum over components and columns
/// of (m - u) / s times (F - n u) / s, where u and s are the background model's means and deviations, m the
/// speaker's means, and n and F the probe's statistics. A score's bits depend on its two vectors alone.
/// Threads may use different vectors at the same time.
class Supervectors {
 public:
  static std::size_t bytes_each(const GmmModel& ubm, Precision precision);
  /// What a thread holds in score().
  static constexpr std::size_t working_bytes = 256 << 10;

  /// The background model outlives them.
  Supervectors(const GmmModel& ubm, Precision precision, std::size_t count);

  void set_speaker(std::size_t index, std::span<const double> means);
  /// The sums are under the background model. With `per_row`, they are divided by their rows.
  void set_probe(std::size_t index, const SampleSums& sums, bool per_row);

  /// scores[i * stride + j] is that of probe `probes.first + i` and speaker j, of the first `speakers` here.
  void score(std::size_t speakers, const Supervectors& of_probes, engine::Range probes, double* scores,
             std::size_t stride) const;

 private:
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };
  template <class Gap>
  void set(std::size_t index, double factor, Gap gap);

  const GmmModel& ubm_;
  Precision precision_;
  std::vector<double> scales_;
  std::size_t lines_each_;
  std::vector<Line> lines_;
};

}  // namespace mixtide::algorithms
