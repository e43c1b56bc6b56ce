#pragma once

#include <gtest/gtest.h>

#include <ostream>

#include "rig.hpp"
#include "support/oracle.hpp"
#include "support/synthetic.hpp"

namespace mixtide::gpu::testing {

using algorithms::Moments;
using mixtide::testing::Blobs;
using mixtide::testing::make_blobs;
namespace oracle = mixtide::testing::oracle;

struct Place {
  bool card = false;
  Tier tier = Tier::plain;
  Precision precision = Precision::float32;
};
std::ostream& operator<<(std::ostream& out, const Place& place);

/// Every tier in float32, and float64, which is the same for all tiers: emulated, then on a card.
std::vector<Place> all_places();

/// Skips the places that this host lacks.
class KernelTest : public ::testing::TestWithParam<Place> {
 protected:
  void SetUp() override;

  /// For a model of so many components. Blocks end within a tile, and span more tiles than a stream has
  /// stages.
  static Target target_for(const Matrix& rows, std::size_t components, std::size_t block_rows = 330);
  static bool in_float64() { return GetParam().precision == Precision::float64; }

  std::unique_ptr<Backend> backend;
};

#define MIXTIDE_RUN_EVERYWHERE(suite) \
  INSTANTIATE_TEST_SUITE_P(Gpu, suite, ::testing::ValuesIn(all_places()), ::testing::PrintToStringParamName())

/// A program's sums, in the oracle's form.
oracle::Pass sums_of(const Program& program, const Result& result);

/// The EM update from sums about the model's means.
GmmModel updated(const GmmModel& model, const oracle::Pass& sums, std::size_t rows);

/// Infinite for a NaN or unequal sizes.
double worst_difference(std::span<const double> actual, std::span<const double> expected);

/// The first rows of the reference speech features.
Matrix speech_rows(std::size_t count);

/// Evenly spaced rows.
Matrix sample_of(const Matrix& rows, std::size_t count);

}  // namespace mixtide::gpu::testing
