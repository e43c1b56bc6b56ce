#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "checks.hpp"
#include "support/scratch.hpp"

namespace mixtide::gpu::testing {
namespace {

class Mixture : public KernelTest {
 protected:
  /// Each row's log-likelihood, and the parameters after one step.
  void expect_step(const Matrix& rows, const GmmModel& model, std::size_t block_rows = 330) {
    const Target target = target_for(rows, model.weights.size(), block_rows);
    const auto scoring = mixture_scores_program(target, model, 0);
    const auto summing = mixture_sums_program(target, model, Moments::second, {});
    const oracle::Pass scores = sums_of(*scoring, run_pass(*backend, target, *scoring, rows));
    const oracle::Pass sums = sums_of(*summing, run_pass(*backend, target, *summing, rows));
    const oracle::Pass truth = oracle::expect(rows, model);
    const auto count = static_cast<double>(rows.rows);

    const double score_error = worst_difference(scores.scores, truth.scores);
    const double model_error =
        oracle::model_error(updated(model, sums, rows.rows), updated(model, truth, rows.rows), rows.rows);
    RecordProperty("score_error", ::testing::PrintToString(score_error));
    RecordProperty("model_error", ::testing::PrintToString(model_error));
    const double count_error = worst_difference(sums.count, truth.count);
    EXPECT_LT(count_error, 1e-4 * std::ranges::max(truth.count)) << "among the components of few rows too";
    EXPECT_LT(score_error, in_float64() ? 1e-9 : 5e-3);
    EXPECT_LT(model_error, in_float64() ? 1e-9 : 1e-4);
    EXPECT_NEAR(sums.score, scores.score, (in_float64() ? 0 : 1e-6) * count);
    EXPECT_NEAR(scores.score, std::accumulate(scores.scores.begin(), scores.scores.end(), 0.0), 1e-9 * count);
    EXPECT_NEAR(std::accumulate(sums.count.begin(), sums.count.end(), 0.0), count, 1e-5 * count);
    for (std::size_t i = 0; i < rows.rows; ++i) {
      if (scores.assignments.at(i) == truth.assignments[i]) continue;
      const auto shares = oracle::posteriors(rows.row(i), model);
      EXPECT_NEAR(shares.at(scores.assignments[i]), shares[truth.assignments[i]], 1e-4) << "row " << i;
    }
  }

  void expect_step(const Blobs& blobs, std::size_t block_rows = 330) {
    const auto made = make_blobs(blobs);
    expect_step(made.rows, made.start, block_rows);
  }

  void expect_speech_step(std::size_t count, std::size_t components, std::size_t block_rows) {
    const Matrix rows = speech_rows(count);
    GmmModel model{std::vector(components, 1 / static_cast<double>(components)), sample_of(rows, components),
                   Matrix(components, rows.columns, 1)};
    for (int step = 0; step < 3; ++step) model = oracle::em_step(rows, model, 1e-2);
    expect_step(rows, model, block_rows);
  }
};

TEST_P(Mixture, MatchesOnRaggedShapes) {
  expect_step({.rows = 45, .columns = 1, .components = 1}, 7);
  expect_step({.rows = 401, .columns = 3, .components = 5});
  expect_step({.rows = 129, .columns = 33, .components = 3, .separation = 0.3}, 64);
  expect_step({.rows = 200, .columns = 64, .components = 9, .separation = 0.2});
  expect_step({.rows = 150, .columns = 65, .components = 7, .separation = 0.2});
}

TEST_P(Mixture, MatchesWithManyComponents) {
  auto made = make_blobs({.rows = 100, .columns = 9, .components = 5});
  // The components that have the rows lie in five different tiles.
  GmmModel model = make_blobs({.rows = 0, .columns = 9, .components = 261, .seed = 2}).start;
  for (double& weight : model.weights) weight *= 0.1;
  for (std::size_t k = 0; k < 5; ++k) {
    model.weights[65 * k] = made.start.weights[k];
    std::ranges::copy(made.start.means.row(k), model.means.row(65 * k).begin());
  }
  expect_step(made.rows, model);
}

// Each row gives weight to some teams of components only, and some teams get none from a short last block.
TEST_P(Mixture, MatchesWhenPosteriorsAreSparse) {
  const auto made = make_blobs({.rows = 601, .columns = 2, .components = 260, .separation = 5});
  const Target target = target_for(made.rows, 260, 600);
  const auto program = mixture_sums_program(target, made.start, Moments::second, {});
  const oracle::Pass sums = sums_of(*program, run_pass(*backend, target, *program, made.rows));
  const oracle::Pass truth = oracle::expect(made.rows, made.start);
  EXPECT_LT(worst_difference(sums.count, truth.count), 1e-4);
  EXPECT_LT(worst_difference(sums.first.values, truth.first.values), 3e-4);
  EXPECT_LT(worst_difference(sums.second.values, truth.second.values), 1e-3);
}

TEST_P(Mixture, MatchesOnTheWidestRows) {
  expect_step({.rows = 30, .columns = 4096, .components = 2, .separation = 0.01});
}

TEST_P(Mixture, MatchesOnSpeech) {
  MIXTIDE_NEEDS_REFERENCE_DATA();
  expect_speech_step(700, 24, 330);
}

TEST_P(Mixture, MatchesOnSpeechAtFullSize) {
  MIXTIDE_NEEDS_REFERENCE_DATA();
  if (!GetParam().card) GTEST_SKIP() << "too slow to emulate";
  expect_speech_step(20'000, 512, 4096);
}

TEST_P(Mixture, MatchesOnOffsetData) { expect_step({.rows = 300, .columns = 13, .offset = 1e6}); }

TEST_P(Mixture, MatchesOnTightClusters) {
  expect_step({.rows = 300, .columns = 13, .tight = 3});
  expect_step({.rows = 300, .columns = 13, .tight = 3, .tightness = 30});
  expect_step({.rows = 300, .columns = 5, .separation = 1e5});
}

// These separations lie on both sides of each guard.
TEST_P(Mixture, MatchesAsComponentsMoveApart) {
  for (const double separation : {4, 8, 30, 100}) {
    SCOPED_TRACE(separation);
    expect_step({.rows = 192, .columns = 30, .separation = separation}, 192);
  }
}

TEST_P(Mixture, MatchesForOverlappingComponentsFarOut) {
  for (const double distance : {3, 5, 50}) {
    SCOPED_TRACE(distance);
    const std::size_t block_rows = GetParam().card ? 4096 : 256;
    auto made = make_blobs({.rows = block_rows, .columns = 60, .components = 3, .separation = 0.1});
    // Four idle components pull the frame's centre away.
    GmmModel model{std::vector(7, 1e-3), Matrix(7, 60, distance), Matrix(7, 60, 1)};
    std::ranges::copy(made.start.weights, model.weights.begin());
    std::ranges::copy(made.start.means.values, model.means.values.begin());
    expect_step(made.rows, model, block_rows);
  }
}

TEST_P(Mixture, AnOutlierCountsOnceAndSparesOtherRows) {
  for (const double outlier : {200.0, 300.0, 1e12, 1e100}) {
    SCOPED_TRACE(outlier);
    auto made = make_blobs({.rows = 100, .columns = 4, .components = 3});
    std::ranges::fill(made.start.covariances.values, 1);
    made.rows(70, 2) = outlier;
    const Target target = target_for(made.rows, 3, 50);
    const auto scoring = mixture_scores_program(target, made.start, 0);
    std::vector<double> scores = run_pass(*backend, target, *scoring, made.rows).scores;
    std::vector<double> truth = oracle::expect(made.rows, made.start).scores;
    EXPECT_NEAR(scores.at(70) / truth[70], 1, 1e-6);
    scores[70] = truth[70];
    EXPECT_LT(worst_difference(scores, truth), 1e-4);

    const auto summing = mixture_sums_program(target, made.start, Moments::second, {});
    const oracle::Pass sums = sums_of(*summing, run_pass(*backend, target, *summing, made.rows));
    EXPECT_NEAR(sums.count[0] + sums.count[1] + sums.count[2], 100, 1e-4);
    EXPECT_NEAR((sums.second(0, 2) + sums.second(1, 2) + sums.second(2, 2)) / (outlier * outlier), 1, 0.05);
  }
}

TEST_P(Mixture, CarefulComponentsKeepAVarianceThatCollapses) {
  auto made = make_blobs({.rows = 120, .columns = 5, .components = 3, .separation = 8, .tight = 1});
  std::ranges::fill(made.start.covariances.row(0), 1);
  const Target target = target_for(made.rows, 3);
  const auto program = mixture_sums_program(target, made.start, Moments::second, std::vector{0U});
  const oracle::Pass sums = sums_of(*program, run_pass(*backend, target, *program, made.rows));
  EXPECT_LT(oracle::model_error(updated(made.start, sums, 120), oracle::em_step(made.rows, made.start), 120),
            1e-4);
}

TEST_P(Mixture, RanksPosteriors) {
  auto made = make_blobs({.rows = 70, .columns = 3, .components = 67, .tight = 2, .tightness = 1e3});
  GmmModel& model = made.start;
  model.weights[5] = 0;
  model.weights[66] = model.weights[9];
  for (Matrix* table : {&model.means, &model.covariances})
    std::ranges::copy(table->row(9), table->row(66).begin());
  made.rows(69, 0) = 400;
  for (const std::size_t wanted : {1, 4, 67}) {
    Target target = target_for(made.rows, 67, 65);
    target.workload.posteriors = wanted;
    const Result result =
        run_pass(*backend, target, *mixture_scores_program(target, model, wanted), made.rows);
    for (std::size_t i = 0; i < made.rows.rows; ++i) {
      const auto values = std::span(result.posteriors).subspan(i * wanted, wanted);
      const auto components = std::span(result.posterior_components).subspan(i * wanted, wanted);
      const std::vector<double> shares = oracle::posteriors(made.rows.row(i), model);
      std::vector<double> ranked = shares;
      std::ranges::sort(ranked, std::greater{});
      ASSERT_NE(result.assignments[i], 66) << "the lowest of equals";
      ASSERT_EQ(components[0], result.assignments[i]);
      ASSERT_EQ(std::set(components.begin(), components.end()).size(), wanted);
      ASSERT_TRUE(std::ranges::is_sorted(values, std::greater{}));
      for (std::size_t n = 0; n < wanted; ++n) {
        ASSERT_NEAR(values[n], ranked[n], 1e-4);
        ASSERT_NEAR(values[n], shares.at(components[n]), 1e-4);
      }
    }
  }
}

TEST_P(Mixture, BitsDoNotDependOnBatchesOrStoredType) {
  auto made = make_blobs({.rows = 230, .columns = 7, .components = 6, .tight = 1, .tightness = 100});
  made.rows(80, 1) = 1e3;
  made.rows(150, 1) = 1e15;
  for (double& value : made.rows.values) value = static_cast<float>(value);
  const Target target = target_for(made.rows, 6, 70);
  const auto program = mixture_sums_program(target, made.start, Moments::second, {});
  EXPECT_EQ(run_pass(*backend, target, *program, made.rows, {1}),
            run_pass(*backend, target, *program, made.rows, {4, engine::ElementType::float32}));
}

MIXTIDE_RUN_EVERYWHERE(Mixture);

}  // namespace
}  // namespace mixtide::gpu::testing
