// Whole runs of Lloyd and EM.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "algorithms/harness.hpp"
#include "support/oracle.hpp"
#include "support/synthetic.hpp"

namespace mixtide::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::Gt;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using ::testing::ThrowsMessage;

GmmOptions steps_from(const GmmModel& start, std::size_t iterations,
                      Precision precision = Precision::float64) {
  return {.init = start,
          .iterations = iterations,
          .tolerance = 0,
          .variance_floor = 1e-30,
          .precision = precision};
}

TEST(Lloyd, FollowsThePlainLoop) {
  const Synthetic data = make_blobs({});
  const Trained trained =
      train(data.rows, KMeansOptions{.init = data.start.means, .iterations = 6, .tolerance = 0});
  Matrix centres = data.start.means;
  ASSERT_EQ(trained.iterations, 6);
  for (const double inertia : trained.kmeans().history) {
    EXPECT_NEAR(inertia, oracle::assign(data.rows, centres).score, 1e-9);
    centres = oracle::lloyd_step(data.rows, centres);
  }
  EXPECT_THAT(trained.kmeans().centroids.values, Pointwise(DoubleNear(1e-12), centres.values));
  EXPECT_EQ(trained.kmeans().counts, oracle::assign(data.rows, centres).count);
  EXPECT_NEAR(trained.score, oracle::assign(data.rows, centres).score, 1e-9);
}

TEST(Lloyd, StopsAtTheFirstSmallFall) {
  KMeansOptions options{.components = 20, .tolerance = 1e-3};
  options.relocate = false;
  const Trained trained = train(make_blobs({}).rows, options);
  const std::vector<double>& history = trained.kmeans().history;
  ASSERT_TRUE(trained.converged);
  ASSERT_GT(history.size(), 3);
  for (std::size_t i = 1; i < history.size(); ++i) {
    EXPECT_EQ(history[i - 1] - history[i] < 1e-3 * history[i - 1], i + 1 == history.size());
  }
}

TEST(Lloyd, ResolvesASmallInertiaInFloat32Data) {
  const Matrix rows = rounded_to_float(column_of({-1.0001, -0.9999, 0.9999, 1.0001}));
  EXPECT_NEAR(train(rows, KMeansOptions{.components = 2}, {.stored_as_float = true}).score, 4.0013e-8, 1e-12);
}

TEST(Lloyd, ReseedsOrKeepsAnEmptyCluster) {
  Synthetic data = make_blobs({});
  data.start.means(2, 0) = data.start.means(5, 0) = 1e4;
  const Trained moved = train(data.rows, KMeansOptions{.init = data.start.means});
  EXPECT_EQ(moved.reseeded, 2);
  EXPECT_THAT(moved.kmeans().counts, Each(Gt(0)));
  EXPECT_THAT(moved.warnings, HasSubstr("re-seeded"));

  const Trained kept = train(data.rows, KMeansOptions{.init = data.start.means, .starved = Starved::keep});
  EXPECT_EQ(kept.kmeans().centroids(2, 0), 1e4);
  EXPECT_THAT(kept.warnings, HasSubstr("2 of the 8 clusters are empty"));
}

TEST(Em, FollowsThePlainLoop) {
  const Synthetic data = make_blobs({});
  const Trained trained = train(data.rows, steps_from(data.start, 5));
  GmmModel model = data.start;
  ASSERT_EQ(trained.iterations, 5);
  for (const double score : trained.mixture().history) {
    EXPECT_NEAR(score, oracle::expect(data.rows, model).score / 1000, 1e-11);
    model = oracle::em_step(data.rows, model);
  }
  EXPECT_LT(oracle::model_error(trained.mixture(), model, 1000), 1e-11);
  EXPECT_NEAR(trained.score, oracle::expect(data.rows, model).score / 1000, 1e-11);
}

double single_step_error(const Matrix& rows, const GmmModel& start) {
  return oracle::model_error(train(rows, steps_from(start, 1, Precision::float32)).mixture(),
                             train(rows, steps_from(start, 1)).mixture(), rows.rows);
}

TEST(Em, ASingleStepIsCloseToADoubleOne) {
  for (const double offset : {0.0, 1e6}) {
    for (const double separation : {0.5, 30.0, 1e3, 1e5}) {
      for (const std::size_t tight : {0, 3}) {
        const Synthetic data = make_blobs(
            {.rows = 1500, .columns = 13, .separation = separation, .offset = offset, .tight = tight});
        EXPECT_LT(single_step_error(data.rows, data.start), 1e-4)
            << offset << ", " << separation << ", " << tight;
      }
    }
  }
}

TEST(Em, ASingleStepResolvesComponentsThatCollapse) {
  // The start knows nothing of how tight the clusters are, and misses their centres by far more than that.
  for (const double tightness : {1e1, 1e2, 1e3, 1e4}) {
    Synthetic data = make_blobs({.separation = 20, .tight = 8, .tightness = tightness});
    std::ranges::fill(data.start.covariances.values, 1);
    EXPECT_LT(single_step_error(data.rows, data.start), 1e-4) << tightness;
    for (double& mean : data.start.means.values) mean += 0.5;
    EXPECT_LT(single_step_error(data.rows, data.start), 1e-4) << tightness;
  }
}

TEST(Em, ChangesOnlyWhatItIsToldTo) {
  const Synthetic data = make_blobs({});
  const oracle::Pass pass = oracle::expect(data.rows, data.start);
  const GmmModel all = oracle::em_step(data.rows, data.start);
  for (int mask = 1; mask < 8; ++mask) {
    GmmOptions options = steps_from(data.start, 1);
    options.update = {(mask & 1) != 0, (mask & 2) != 0, (mask & 4) != 0};
    GmmModel expected = data.start;
    if (options.update.means) expected.means = all.means;
    if (options.update.weights) expected.weights = all.weights;
    for (std::size_t i = 0; options.update.variances && i < all.covariances.values.size(); ++i) {
      expected.covariances.values[i] =
          options.update.means ? all.covariances.values[i] : pass.second.values[i] / pass.count[i / 6];
    }
    EXPECT_LT(oracle::model_error(train(data.rows, options).mixture(), expected, 1000), 1e-12) << mask;
  }
}

TEST(Em, FloorsAndRegularisesVariances) {
  Matrix rows(4, 2, 7);
  rows(0, 0) = rows(1, 0) = 1;  // Variance 9, beside a constant column.
  const auto variances = [&](const GmmOptions& options) {
    return train(rows, options).mixture().covariances.values;
  };
  const auto near = [](const std::vector<double>& values) { return Pointwise(DoubleNear(1e-12), values); };
  EXPECT_THAT(variances({.components = 2}), near({9e-6, 1e-6, 9e-6, 1e-6}));
  EXPECT_THAT(variances({.components = 1, .variance_floor = 0.5}), near({9, 0.5}));
  EXPECT_THAT(variances({.components = 1, .variance_floor = 0, .regularization = 0.25}), near({9.25, 0.25}));
  EXPECT_THAT(variances({.components = 2, .variance_floor = 0}), Each(Gt(0)));
}

TEST(Em, StartsFromEachClustersShareAndVariance) {
  const GmmOptions options{.init = column_of({0, 10}), .kmeans_iterations = 0, .iterations = 0};
  const GmmModel model = train(column_of({0, 2, 9, 10, 11, 14}), options).mixture();
  EXPECT_THAT(model.weights, Pointwise(DoubleNear(1e-15), {1.0 / 3, 2.0 / 3}));
  EXPECT_EQ(model.means, column_of({0, 10}));
  EXPECT_EQ(model.covariances, column_of({1, 3.5}));
}

TEST(Em, ReseedsOrKeepsAStarvedComponent) {
  Synthetic data = make_blobs({});
  data.start.means(2, 0) = 1e4;
  GmmOptions options{.init = data.start};
  const Trained moved = train(data.rows, options);
  EXPECT_EQ(moved.reseeded, 1);
  EXPECT_THAT(moved.mixture().weights, Each(Gt(0.01)));
  EXPECT_NEAR(std::accumulate(moved.mixture().weights.begin(), moved.mixture().weights.end(), 0.0), 1, 1e-14);
  EXPECT_THAT(moved.warnings, HasSubstr("re-seeded"));

  options.starved = Starved::keep;
  const Trained kept = train(data.rows, options);
  EXPECT_EQ(kept.mixture().means(2, 0), 1e4);
  EXPECT_THAT(kept.warnings, HasSubstr("1 of the 8 components are starved"));
}

TEST(Em, NeverLowersTheLikelihoodWhenComponentsStay) {
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    const Matrix rows = make_blobs({.rows = 300, .columns = 1 + seed, .seed = seed}).rows;
    const GmmOptions options{.components = 12,
                             .init = GmmInit::random,
                             .iterations = 15,
                             .tolerance = 0,
                             .starved = Starved::keep,
                             .precision = Precision::float64,
                             .seed = seed};
    const std::vector<double> history = train(rows, options).mixture().history;
    for (std::size_t i = 1; i < history.size(); ++i) EXPECT_GT(history[i], history[i - 1] - 1e-12);
  }
}

TEST(Em, EndsInAValidModelOnDegenerateData) {
  Matrix repeated = make_blobs({.rows = 500}).rows;
  for (std::size_t i = 30; i < repeated.values.size(); ++i) repeated.values[i] = repeated.values[i % 30];
  Matrix outlier = make_blobs({.rows = 500}).rows;
  outlier(0, 0) = 1e30;
  for (const Matrix& rows : {repeated, outlier, Matrix(300, 3, 0.1), make_blobs({.rows = 400}).rows}) {
    for (const GmmInit init : {GmmInit::kmeans, GmmInit::random}) {
      const Trained trained = train(rows, GmmOptions{.components = 200, .init = init, .iterations = 8});
      EXPECT_NO_THROW(algorithms::check_model(trained.model, "model"));
      EXPECT_NEAR(trained.score,
                  oracle::expect(rows, trained.mixture()).score / static_cast<double>(rows.rows), 1e-4);
    }
  }
}

TEST(Training, GivesTheSameBitsOnAnyRigAndAfterRestoring) {
  Synthetic data = make_blobs({.rows = 1400, .tight = 1});
  data.rows = rounded_to_float(data.rows);
  data.start.means(3, 0) = 1e4;  // To be re-seeded.
  const auto check = [&](const auto& options) {
    const Trained plain = train(data.rows, options, {.block_rows = 64});
    for (const Rig& rig : {Rig{.ranks = {.ranks = 3, .threads = 2}, .vector_bits = 128, .block_rows = 64},
                           Rig{.block_rows = 64, .stored_as_float = true, .restore_every_step = true}}) {
      const Trained other = train(data.rows, options, rig);
      EXPECT_TRUE(other.model == plain.model);
      EXPECT_EQ(other.score, plain.score);
      EXPECT_EQ(other.reseeded, plain.reseeded);
    }
  };
  check(KMeansOptions{.components = 12, .init = KMeansInit::plus_plus, .iterations = 3});
  check(KMeansOptions{.init = data.start.means, .iterations = 3});
  check(GmmOptions{.components = 12, .kmeans_iterations = 2, .iterations = 3});
  check(
      GmmOptions{.components = 5, .init = GmmInit::random, .iterations = 2, .precision = Precision::float64});
  check(GmmOptions{.init = data.start, .iterations = 3});
}

TEST(Training, RefusesOptionsAtOdds) {
  const auto refuses = [](const GmmOptions& options, const char* words) {
    EXPECT_THAT([&] { algorithms::make_recipe(options); }, ThrowsMessage<UsageError>(HasSubstr(words)));
  };
  refuses({}, "-k");
  refuses({.components = 65537}, "65536");
  refuses({.components = 3, .init = column_of({0, 1})}, "has 2 components");
  refuses({.init = column_of({0, 1}), .restarts = 2}, "--restarts");
  refuses({.components = 1, .tolerance = -1}, "--tolerance");
  refuses({.components = 1, .variance_floor = std::nan("")}, "--variance-floor");
  refuses({.components = 1, .update = {false, false, false}}, "--update");
  EXPECT_THAT([] { train(Matrix(2, 3), KMeansOptions{.components = 8}); },
              ThrowsMessage<Error>(HasSubstr("2 rows are fewer than the 8")));
}

TEST(Training, RefusesABrokenModel) {
  const auto refuses = [](const GmmModel& model, const char* words) {
    EXPECT_THAT([&] { algorithms::check_model(model, "m.h5"); },
                ThrowsMessage<Error>(::testing::AllOf(::testing::StartsWith("m.h5: "), HasSubstr(words))));
  };
  const Matrix two = column_of({1, 2});
  refuses({{0.5, 0.5}, column_of({0, std::nan("")}), two}, "mean of component 1, column 0");
  refuses({{0.5, 0.5}, two, column_of({0, 1})}, "variance of component 0");
  refuses({{1.5, -0.5}, two, two}, "weight of component 1");
  refuses({{1, 1}, two, two}, "sum to 2");
  refuses({{1}, two, two}, "1 weights");
  refuses({}, "0 components");
}

}  // namespace
}  // namespace mixtide::testing
