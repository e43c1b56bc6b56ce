// The CPU kernels against plain float64 loops.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <limits>

#include <mixtide/algorithms/portable_math.hpp>
#include <mixtide/engine/random.hpp>

#include "algorithms/harness.hpp"
#include "support/oracle.hpp"
#include "support/synthetic.hpp"

namespace mixtide::testing {
namespace {

using algorithms::Moments;
using algorithms::SumLayout;
using algorithms::Workspace;

struct Result {
  std::vector<std::int32_t> assignments;
  std::vector<double> scores;
  std::vector<float> posteriors;
  std::vector<std::int32_t> components;
  std::vector<double> sums;
  double score_by_rows = 0;  ///< The sum of the kernel that reports rows.
  bool operator==(const Result&) const = default;
};

/// Runs the kernel that sums and the one that reports rows: of k-means if the model has no weights.
Result run(const Matrix& rows, const GmmModel& model, const Rig& rig, std::size_t wanted = 0) {
  Result result{std::vector<std::int32_t>(rows.rows), std::vector<double>(rows.rows),
                std::vector<float>(rows.rows * wanted), std::vector<std::int32_t>(rows.rows * wanted)};
  const algorithms::RowSink sink = [&](const algorithms::RowScores& block) {
    std::ranges::copy(block.assignments, &result.assignments[block.first_row]);
    std::ranges::copy(block.scores, &result.scores[block.first_row]);
    std::ranges::copy(block.posteriors, result.posteriors.data() + block.first_row * wanted);
    std::ranges::copy(block.posterior_components, result.components.data() + block.first_row * wanted);
  };
  with_workspace(rows, rig, [&](const Workspace& work) {
    const auto reduce = [&](const auto& kernel) {
      return reduce_blocks(work.context, work.data, {}, *kernel);
    };
    const bool kmeans = model.weights.empty();
    const engine::ExactSums sums = reduce(kmeans ? work.kernels.cluster_sums(model.means, Moments::second)
                                                 : work.kernels.mixture_sums(model, Moments::second, {}));
    for (std::size_t i = 0; i < sums.size(); ++i) result.sums.push_back(sums[i]);
    result.score_by_rows =
        reduce(kmeans ? work.kernels.nearest(model.means, sink)
                      : work.kernels.mixture_scores(model, wanted, sink))[SumLayout::score];
  });
  return result;
}

/// Moments of under ten rows may be tiny by chance, so they are judged beside the `variances`, if there are
/// any.
void expect_close(const Result& actual, const oracle::Pass& truth, double tolerance,
                  const Matrix& variances = {}) {
  const SumLayout layout{truth.first.rows, truth.first.columns, Moments::second};
  double worst_score = 0;
  for (std::size_t row = 0; row < truth.scores.size(); ++row) {
    const double error =
        std::fabs(actual.scores[row] - truth.scores[row]) / (1 + std::fabs(truth.scores[row]));
    if (!(error <= worst_score)) worst_score = error;
  }
  EXPECT_LE(worst_score, tolerance);
  EXPECT_NEAR(actual.sums[SumLayout::score], truth.score,
              tolerance * (std::fabs(truth.score) + static_cast<double>(truth.scores.size())));
  EXPECT_EQ(actual.sums[SumLayout::score], actual.score_by_rows);
  for (std::size_t k = 0; k < layout.components; ++k) {
    ASSERT_NEAR(actual.sums[layout.count(k)], truth.count[k], tolerance * (truth.count[k] + 1)) << k;
    for (std::size_t d = 0; d < layout.columns; ++d) {
      const double scale =
          truth.second(k, d) + (truth.count[k] < 10 && variances.rows > 0 ? variances(k, d) : 0);
      ASSERT_NEAR(actual.sums[layout.first(k, d)], truth.first(k, d),
                  tolerance * std::sqrt(scale * (truth.count[k] + 1)))
          << k << ", " << d;
      ASSERT_NEAR(actual.sums[layout.second(k, d)], truth.second(k, d), tolerance * scale) << k << ", " << d;
    }
  }
}

void check_clusters(const Matrix& rows, const Matrix& centres, Rig rig = {}) {
  const Result widest = run(rows, {.means = centres}, rig);
  const oracle::Pass truth = oracle::assign(rows, centres);
  EXPECT_EQ(widest.assignments, truth.assignments);
  expect_close(widest, truth, 1e-13);
  for (const std::size_t bits : {128, 256}) {
    rig.vector_bits = bits;
    EXPECT_TRUE(run(rows, {.means = centres}, rig) == widest) << bits;
  }
}

void check_mixture(const Matrix& rows, const GmmModel& model, Rig rig = {}) {
  const oracle::Pass truth = oracle::expect(rows, model);
  for (const Precision precision : {Precision::float32, Precision::float64}) {
    const bool single = precision == Precision::float32;
    SCOPED_TRACE(single ? "single" : "double");
    rig.precision = precision;
    rig.vector_bits = 512;
    const Result widest = run(rows, model, rig);
    expect_close(widest, truth, single ? 1e-4 : 1e-9, model.covariances);
    EXPECT_EQ(widest.assignments, truth.assignments);
    for (const std::size_t bits : {128, 256}) {
      rig.vector_bits = bits;
      EXPECT_TRUE(run(rows, model, rig) == widest) << bits;
    }
  }
}

void check_both(const Synthetic& data, const Rig& rig = {}) {
  check_clusters(data.rows, data.start.means, rig);
  check_mixture(data.rows, data.start, rig);
}

TEST(Kernels, MatchPlainLoopsOnRaggedShapes) {
  const engine::Random random(7);
  std::uint64_t draw = 0;
  for (const std::size_t columns : {1, 2, 3, 7, 8, 15, 16, 17, 31, 32, 33, 39, 60, 64, 97}) {
    const Blobs blobs{.rows = 1 + random.below(700, draw),
                      .columns = columns,
                      .components = 1 + random.below(21, draw + 1),
                      .separation = 3 / std::sqrt(static_cast<double>(columns)),
                      .seed = draw};
    draw += 2;
    SCOPED_TRACE(::testing::Message() << blobs.rows << " x " << columns << ", K = " << blobs.components);
    Synthetic data = make_blobs(blobs);
    const bool as_float = draw % 4 == 0;
    if (as_float) data.rows = rounded_to_float(data.rows);
    check_both(data, {.block_rows = 300, .stored_as_float = as_float});
  }
}

TEST(Kernels, MatchWhenTheWeightsOutgrowTheCache) {
  check_both(make_blobs({.rows = 200, .columns = 40, .components = 901}));
  check_both(make_blobs({.rows = 70, .columns = 4200, .components = 3}));
}

TEST(Kernels, MatchOnOffsetData) { check_both(make_blobs({.columns = 20, .offset = 1e6})); }

TEST(Kernels, MatchOnClustersOfAnyTightness) {
  for (const double tightness : {1e1, 3e1, 1e2, 1e3, 1e5, 1e7}) {
    for (const std::size_t tight : {1, 3, 8}) {
      SCOPED_TRACE(::testing::Message() << tight << " tighter by " << tightness);
      check_both(make_blobs({.rows = 600, .columns = 12, .tight = tight, .tightness = tightness}));
    }
  }
}

TEST(Kernels, MatchWhenTightComponentsOverlap) {
  Synthetic data = make_blobs({.columns = 5, .tight = 2});
  for (std::size_t d = 0; d < 5; ++d) data.start.means(1, d) = data.start.means(0, d) + 0.5e-5;
  check_both(data);
}

TEST(Kernels, MatchAtAnyScale) {
  for (const double scale : {1e-90, 1e-25, 1e25, 1e90}) {
    Synthetic data = make_blobs({.rows = 300});
    for (double& value : data.rows.values) value *= scale;
    for (double& value : data.start.means.values) value *= scale;
    for (double& value : data.start.covariances.values) value *= scale * scale;
    check_both(data);
  }
}

TEST(Kernels, MatchWithAnOutlierWhetherOrNotAComponentCoversIt) {
  for (const double outlier : {1e3, 1e30, 1e100}) {
    SCOPED_TRACE(outlier);
    Synthetic data = make_blobs({.rows = 300});
    data.rows(17, 2) = outlier;
    check_mixture(data.rows, data.start);
    data.start.covariances(3, 2) = outlier * outlier;
    data.start.means(3, 2) = 0.9 * outlier;
    check_both(data);
  }
}

TEST(Kernels, NameARowWithoutALikelihood) {
  const GmmModel model{{1}, column_of({0}), column_of({1e-200})};
  EXPECT_THAT(
      [&] {
        run(column_of({0, 0, 1e100}), model, {});
      },
      ::testing::ThrowsMessage<Error>(::testing::HasSubstr("row 2 ")));
}

TEST(Kernels, GiveNothingToAComponentWithoutWeight) {
  Synthetic data = make_blobs({.rows = 300, .tight = 1});
  for (const std::size_t k : {0, 5}) data.start.weights[1] += std::exchange(data.start.weights[k], 0);
  check_mixture(data.rows, data.start);
}

/// Components crowd in families. The further apart those are, the coarser the screen's bounds within one.
Synthetic families(std::uint64_t seed) {
  const engine::Random random(seed);
  const Blobs blobs{.rows = 200 + random.below(200, 0),
                    .columns = 16 + random.below(50, 1),
                    .components = 400 + random.below(150, 2),
                    .separation = 0.6,
                    .tight = seed % 3,
                    .seed = seed};
  Synthetic data = make_blobs(blobs);
  const double apart = std::array{0.0, 5.0, 20.0, 40.0}[seed % 4];
  const auto shift = [&](std::span<double> row, std::size_t family) {
    for (std::size_t d = 0; d < row.size(); ++d) row[d] += apart * (random.stream(family).uniform(d) - 0.5);
  };
  for (std::size_t k = 0; k < blobs.components; ++k) shift(data.start.means.row(k), k % 20);
  for (std::size_t row = 0; row < blobs.rows; ++row) shift(data.rows.row(row), row / 20);
  data.start.weights[4] += std::exchange(data.start.weights[5], 0);
  if (seed % 5 > 2) data.rows(150, 3) = seed % 5 == 3 ? 1e3 : 1e20;
  return data;
}

TEST(Kernels, HaveTheSameBitsWithAndWithoutTheScreen) {
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    const Synthetic data = families(seed);
    setenv("MIXTIDE_BOUNDS", "off", 1);
    const Result plain = run(data.rows, data.start, {});
    unsetenv("MIXTIDE_BOUNDS");
    for (const std::size_t bits : {128, 256, 512})
      EXPECT_TRUE(run(data.rows, data.start, {.vector_bits = bits}) == plain) << seed << ", " << bits;
  }
}

TEST(Kernels, GiveTiesToTheLowestCentre) {
  Matrix grid(400, 2);
  for (std::size_t row = 0; row < grid.rows; ++row) {
    grid(row, 0) = static_cast<double>(row % 20);
    grid(row, 1) = static_cast<double>(row - row % 20) / 20;
  }
  Matrix centres(40, 2);
  for (std::size_t i = 0; i < centres.values.size(); ++i) {
    centres.values[i] = 2 * static_cast<double>(engine::Random(3).below(10, i));
  }
  check_clusters(grid, centres);
}

TEST(Kernels, TellApartCentresThatFloat32Cannot) {
  Synthetic data = make_blobs({.rows = 500, .columns = 30});
  for (std::size_t k = 4; k < 8; ++k) {
    for (std::size_t d = 0; d < 30; ++d) data.start.means(k, d) = data.start.means(k - 4, d) + 1e-9;
  }
  check_clusters(data.rows, data.start.means);
}

TEST(Kernels, RankPosteriors) {
  const Synthetic data = make_blobs({.rows = 300, .components = 9, .tight = 2, .tightness = 1e3});
  for (const std::size_t wanted : {1, 3, 9}) {
    const Result result = run(data.rows, data.start, {}, wanted);
    EXPECT_EQ(result.sums[SumLayout::score], result.score_by_rows);
    for (std::size_t row = 0; row < data.rows.rows; ++row) {
      const std::vector<double> truth = oracle::posteriors(data.rows.row(row), data.start);
      std::vector<double> sorted = truth;
      std::ranges::sort(sorted, std::greater());
      ASSERT_EQ(result.components[row * wanted], result.assignments[row]);
      for (std::size_t i = 0; i < wanted; ++i) {
        ASSERT_NEAR(result.posteriors[row * wanted + i], sorted[i], 1e-4 * sorted[i] + 1e-37);
        ASSERT_NEAR(truth[result.components[row * wanted + i]], sorted[i], 1e-4 * sorted[i] + 1e-37);
      }
    }
  }
}

TEST(Columns, AreSummarisedFarFromZeroAndOnIdleRanks) {
  Matrix rows(600, 3);
  for (std::size_t row = 0; row < rows.rows; ++row) {
    rows(row, 0) = 1e9 + static_cast<double>(row % 3);
    rows(row, 1) = 0.1;
    rows(row, 2) = -static_cast<double>(row);
  }
  with_workspace(rows, {.ranks = {.ranks = 5}}, [](const Workspace& work) {
    using ::testing::DoubleEq;
    using ::testing::ElementsAre;
    const algorithms::ColumnSummary summary = summarise_columns(work);
    EXPECT_THAT(summary.mean, ElementsAre(1e9 + 1, 0.1, -299.5));
    EXPECT_THAT(summary.variance, ElementsAre(DoubleEq(2.0 / 3), 0, DoubleEq((600.0 * 600 - 1) / 12)));
    EXPECT_THAT(summary.minimum, ElementsAre(1e9, 0.1, -599));
    EXPECT_THAT(summary.maximum, ElementsAre(1e9 + 2, 0.1, 0));
  });
}

TEST(PortableMath, AgreesWithTheLibrary) {
  const engine::Random random(5);
  for (std::uint64_t i = 0; i < 20000; ++i) {
    const double x = (random.uniform(i) - 0.5) * (i % 2 == 0 ? 1400 : 2);
    ASSERT_DOUBLE_EQ(algorithms::portable_exp(x), std::exp(x));
    ASSERT_DOUBLE_EQ(algorithms::portable_log(std::exp(x)), std::log(std::exp(x)));
  }
  EXPECT_EQ(algorithms::portable_log(0), -std::numeric_limits<double>::infinity());
  EXPECT_EQ(algorithms::portable_exp(-std::numeric_limits<double>::infinity()), 0);
}

}  // namespace
}  // namespace mixtide::testing
