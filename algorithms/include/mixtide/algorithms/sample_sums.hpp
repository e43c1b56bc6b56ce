#pragma once

#include <cstdint>
#include <vector>

#include <mixtide/adaptation.hpp>
#include <mixtide/algorithms/kernels.hpp>
#include <mixtide/statistics.hpp>

namespace mixtide::algorithms {

/// The statistics of one sample or speaker as kernels give them: about the means of the mixture.
struct SampleSums {
  /// Zeros. The mixture outlives them.
  explicit SampleSums(const GmmModel& mixture);
  static std::uint64_t bytes(const GmmModel& mixture);

  /// These convert from and to moments about the origin.
  void add(const Statistics& statistics);
  Statistics uncentred() const;

  const GmmModel& model;
  SumLayout layout;
  std::uint64_t rows = 0;
  std::vector<double> values;
};

/// Throws UsageError, in the command line's words, for options that are out of range.
void check_adaptation(const speaker::Adaptation& options);

/// One step from the `prior` towards the rows. The sums may be under any mixture of its shape.
GmmModel adapt(const GmmModel& prior, const SampleSums& sums, const speaker::Adaptation& options);

}  // namespace mixtide::algorithms
