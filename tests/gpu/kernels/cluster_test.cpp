#include <algorithm>
#include <cmath>

#include "checks.hpp"
#include "support/scratch.hpp"

namespace mixtide::gpu::testing {
namespace {

class Clusters : public KernelTest {
 protected:
  /// Every tier must give float64's assignments.
  void expect_nearest(const Matrix& rows, const Matrix& centres, std::size_t block_rows = 330) {
    const Target target = target_for(rows, centres.rows, block_rows);
    const Result found = run_pass(*backend, target, *nearest_program(target, centres), rows);
    const oracle::Pass truth = oracle::assign(rows, centres);
    ASSERT_EQ(found.assignments, truth.assignments);
    for (std::size_t i = 0; i < rows.rows; ++i) {
      ASSERT_NEAR(found.scores.at(i), truth.scores[i], 1e-12 * truth.scores[i]) << "row " << i;
    }
  }

  void expect_nearest(const Blobs& blobs, std::size_t block_rows = 330) {
    const auto made = make_blobs(blobs);
    expect_nearest(made.rows, made.start.means, block_rows);
  }
};

TEST_P(Clusters, MatchesOnRaggedShapes) {
  expect_nearest({.rows = 20, .columns = 1, .components = 1}, 7);
  expect_nearest({.rows = 401, .columns = 3, .components = 5});
  expect_nearest({.rows = 70, .columns = 17, .components = 261, .separation = 0.3});
  expect_nearest({.rows = 129, .columns = 65, .components = 9, .separation = 0.1}, 64);
  expect_nearest({.rows = 70, .columns = 300, .components = 67, .separation = 0.1});
}

TEST_P(Clusters, MatchesOnTheWidestRows) {
  expect_nearest({.rows = 20, .columns = 4096, .components = 3, .separation = 0.01});
}

TEST_P(Clusters, MatchesAtTheSizesOfEmbeddings) {
  const bool card = GetParam().card;
  expect_nearest(
      {.rows = card ? 600U : 4U, .columns = 1024, .components = card ? 4100U : 3U, .separation = 0.1}, 512);
  if (!card && GetParam().tier != Tier::plain) return;
  // Fewer rows than clusters, whose numbers take more than 16 bits with a sign.
  const auto made =
      make_blobs({.rows = card ? 3000U : 8U, .columns = card ? 128U : 1U, .components = 65'536});
  const Target target = target_for(made.rows, 65'536, card ? 4096 : 8);
  const auto program = cluster_sums_program(target, made.start.means, Moments::first);
  const oracle::Pass sums = sums_of(*program, run_pass(*backend, target, *program, made.rows));
  const oracle::Pass truth = oracle::assign(made.rows, made.start.means);
  EXPECT_TRUE(sums.count == truth.count);
  EXPECT_LT(worst_difference(sums.first.values, truth.first.values), 1e-12);
}

TEST_P(Clusters, MatchesOnSpeechWhoseRowsAreTheCentres) {
  MIXTIDE_NEEDS_REFERENCE_DATA();
  const bool card = GetParam().card;
  const Matrix rows = speech_rows(card ? 20'000 : 500);
  expect_nearest(rows, sample_of(rows, card ? 2048 : 50), card ? 4096 : 330);
}

TEST_P(Clusters, MatchesOnOffsetData) { expect_nearest({.rows = 200, .columns = 13, .offset = 1e6}); }

TEST_P(Clusters, TellsApartCentresWithinATightCluster) {
  // One tight cluster among forty leaves a few rows of a tile in doubt; among three it leaves many.
  for (const std::size_t clusters : {40, 3}) {
    const auto made =
        make_blobs({.rows = 300, .columns = 5, .components = clusters, .tight = 1, .tightness = 1e7});
    Matrix centres = made.start.means;
    centres.values.insert(centres.values.end(), made.truth.means.row(0).begin(),
                          made.truth.means.row(0).end());
    ++centres.rows;
    expect_nearest(made.rows, centres);
  }
}

TEST_P(Clusters, DecidesNearTiesAsFloat64Does) {
  for (const std::size_t columns : {2, 60, 200}) {
    auto made = make_blobs({.rows = GetParam().card ? 20'000U : 128U, .columns = columns, .components = 4});
    const Matrix& centres = made.start.means;
    // One row in sixteen lies almost halfway between two centres, by margins from 2^-10 down to 2^-33.
    for (std::size_t i = 0; i < made.rows.rows; i += 16) {
      const double share = 0.5 + std::ldexp(i % 32 == 0 ? 1 : -1, -10 - static_cast<int>(i / 16 * 7 % 24));
      for (std::size_t d = 0; d < columns; ++d)
        made.rows(i, d) = std::lerp(centres(0, d), centres(1, d), share);
    }
    expect_nearest(made.rows, centres);
  }
}

TEST_P(Clusters, TakesTheLowestOfEqualCentres) {
  auto made = make_blobs({.rows = 100, .columns = 4, .components = 70});
  for (const std::size_t k : {3, 9, 69}) std::ranges::copy(made.rows.row(0), made.start.means.row(k).begin());
  expect_nearest(made.rows, made.start.means);
}

TEST_P(Clusters, MatchesWithOutliersAmongRowsAndCentres) {
  auto made = make_blobs({.rows = 100, .columns = 4});
  made.rows(10, 1) = 3e3;
  made.rows(20, 2) = -1e9;
  made.rows(90, 3) = 1e100;
  made.start.means(4, 1) = 4e3;
  made.start.means(5, 3) = 1e100;
  expect_nearest(made.rows, made.start.means);
}

TEST_P(Clusters, SumsMomentsWithMoreOrFewerClustersThanRowsInABlock) {
  const auto made = make_blobs({.rows = 90, .columns = 5, .components = 30});
  const oracle::Pass truth = oracle::assign(made.rows, made.start.means);
  for (const std::size_t block_rows : {23, 600}) {
    const Target target = target_for(made.rows, 30, block_rows);
    std::vector<double> scores;
    for (const Moments moments : {Moments::none, Moments::count, Moments::first, Moments::second}) {
      const auto program = cluster_sums_program(target, made.start.means, moments);
      const oracle::Pass sums = sums_of(*program, run_pass(*backend, target, *program, made.rows));
      scores.push_back(sums.score);
      EXPECT_TRUE(moments < Moments::count || sums.count == truth.count);
      EXPECT_TRUE(moments < Moments::first ||
                  worst_difference(sums.first.values, truth.first.values) < 1e-12);
      EXPECT_TRUE(moments < Moments::second ||
                  worst_difference(sums.second.values, truth.second.values) < 1e-12);
    }
    EXPECT_NEAR(scores[0], truth.score, 1e-10);
    EXPECT_EQ(scores, std::vector(4, scores[0]));
  }
}

TEST_P(Clusters, SumsAFullBlock) {
  const auto made = make_blobs({.rows = 4096, .columns = 2, .components = 3});
  Target target = target_for(made.rows, 3, 4096);
  if (!GetParam().card && target.tier != Tier::plain) GTEST_SKIP() << "all tiers sum alike";
  const auto program = cluster_sums_program(target, made.start.means, Moments::first);
  const oracle::Pass sums = sums_of(*program, run_pass(*backend, target, *program, made.rows));
  const oracle::Pass truth = oracle::assign(made.rows, made.start.means);
  EXPECT_EQ(sums.count, truth.count);
  EXPECT_LT(worst_difference(sums.first.values, truth.first.values), 1e-10);
}

TEST_P(Clusters, BitsDoNotDependOnBatchesOrStoredType) {
  auto made = make_blobs({.rows = 230, .columns = 7, .components = 6});
  for (double& value : made.rows.values) value = static_cast<float>(value);
  const Target target = target_for(made.rows, 6, 70);
  const auto program = cluster_sums_program(target, made.start.means, Moments::second);
  EXPECT_EQ(run_pass(*backend, target, *program, made.rows, {1}),
            run_pass(*backend, target, *program, made.rows, {4, engine::ElementType::float32}));
}

MIXTIDE_RUN_EVERYWHERE(Clusters);

}  // namespace
}  // namespace mixtide::gpu::testing
