// These also run under mpirun, where every rank must see the same results and exceptions.

#include <gmock/gmock.h>

#include <future>
#include <limits>

#include <mixtide/experimental.hpp>

#include "support/oracle.hpp"
#include "support/scratch.hpp"
#include "support/synthetic.hpp"

namespace mixtide {
namespace {

namespace oracle = testing::oracle;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;

template <class Thrown, class Work>
std::string message_of(Work work) {
  try {
    work();
  } catch (const Thrown& error) {
    return error.what();
  }
  return "nothing was thrown";
}

Input whole(const Matrix& rows) { return {Array{rows.values.data(), rows.rows, rows.columns}}; }

class SessionTest : public ::testing::Test {
 protected:
  const testing::Synthetic data = testing::make_blobs({.rows = 9000, .columns = 3, .components = 4});
  const Input input = whole(data.rows);
  const GmmOptions brief{.components = 4, .kmeans_iterations = 2, .iterations = 2};
  Session session{{.memory = 64 << 20, .threads = 2, .device = DeviceChoice::cpu}};
};

TEST_F(SessionTest, TrainsAnArrayAsTheTextbookDoes) {
  const auto trained =
      session.train_gmm(input, {.init = data.start, .iterations = 1, .precision = Precision::float64});
  EXPECT_LT(oracle::model_error(trained.model, oracle::em_step(data.rows, data.start), 9000), 1e-10);
  EXPECT_NEAR(trained.score, oracle::expect(data.rows, trained.model).score / 9000, 1e-10);
  EXPECT_EQ(session.predict(trained.model, input).score, trained.score);
  EXPECT_EQ(trained.report.rows, 9000U);
  EXPECT_EQ(trained.report.ranks, static_cast<std::size_t>(session.ranks()));
}

TEST_F(SessionTest, RowsThatEachRankHoldsGiveTheSameBitsAsTheWhole) {
  const auto cut = [&](std::size_t rank) { return 9000 * rank * rank / session.ranks() / session.ranks(); };
  const std::size_t first = cut(session.rank());
  const Array mine{&data.rows.values[first * 3], cut(session.rank() + 1) - first, 3, true};
  EXPECT_EQ(session.train_gmm({mine}, brief).model, session.train_gmm(input, brief).model);
}

TEST_F(SessionTest, WeightsOfAnArrayAreTheSameHoweverTheRanksHoldIt) {
  std::vector<double> weights(9000);
  Matrix repeated(0, 3);
  for (std::size_t row = 0; row < weights.size(); ++row) {
    weights[row] = static_cast<double>(row % 3);
    for (std::size_t copy = 0; copy < row % 3; ++copy, ++repeated.rows)
      repeated.values.insert(repeated.values.end(), data.rows.row(row).begin(), data.rows.row(row).end());
  }
  const auto cut = [&](std::size_t rank) { return 9000 * rank * rank / session.ranks() / session.ranks(); };
  const std::size_t first = cut(session.rank());
  Array mine{&data.rows.values[first * 3], cut(session.rank() + 1) - first, 3, true, {}, &weights[first]};
  Array all{data.rows.values.data(), 9000, 3, false, {}, weights.data()};
  const auto trained =
      session.train_gmm({mine}, {.init = data.start, .iterations = 1, .precision = Precision::float64});
  EXPECT_LT(oracle::model_error(trained.model, oracle::em_step(repeated, data.start), 9000), 1e-10);
  EXPECT_EQ(trained.report.weight, 9000);

  mine.view = all.view = {.holdout = 0.3};
  EXPECT_EQ(session.train_gmm({mine}, brief).model, session.train_gmm({all}, brief).model);
  weights.back() = -2;
  EXPECT_THAT(message_of<Error>([&] { session.train_gmm({mine}, brief); }), HasSubstr("is -2"));
}

TEST_F(SessionTest, AViewOfAnArrayIsTheSameHoweverTheRanksHoldIt) {
  const View view{.columns = {2, 0}, .holdout = 0.3, .subsample_count = 5000, .seed = 4};
  const auto cut = [&](std::size_t rank) { return 9000 * rank * rank / session.ranks() / session.ranks(); };
  const std::size_t first = cut(session.rank());
  const Array mine{&data.rows.values[first * 3], cut(session.rank() + 1) - first, 3, true, view};
  Array all{data.rows.values.data(), 9000, 3, false, view};
  const auto local = session.train_gmm({mine}, brief);
  const auto trained = session.train_gmm({all}, brief);
  EXPECT_EQ(local.model, trained.model);
  EXPECT_EQ(local.holdout_history, trained.holdout_history);
  EXPECT_EQ(trained.report.rows, 5000U);
  EXPECT_EQ(trained.report.holdout_rows, 2700U);

  all.view = {.columns = {2, 0}, .holdout = 0.3, .part = Part::holdout, .seed = 4};
  EXPECT_EQ(session.predict(trained.model, {all}).score, trained.holdout_score);
  all.view.holdout_by = Unit::sample;
  EXPECT_THROW(session.scan({all}), UsageError);
}

TEST_F(SessionTest, Float32RowsGiveTheSameBitsAsTheirFloat64Copy) {
  const std::vector<float> narrow(data.rows.values.begin(), data.rows.values.end());
  Matrix wide = data.rows;
  wide.values.assign(narrow.begin(), narrow.end());
  EXPECT_EQ(session.train_gmm({Array{narrow.data(), 9000, 3}}, brief).model,
            session.train_gmm(whole(wide), brief).model);
}

TEST_F(SessionTest, ASavedModelLoadsUnchanged) {
  if (session.ranks() > 1) GTEST_SKIP() << "each rank would make a folder of its own";
  const testing::ScratchFolder folder;
  const Model mixture = session.train_gmm(input, brief, {.output = folder / "gmm.h5"}).model;
  EXPECT_EQ(session.load_model(folder / "gmm.h5"), mixture);
  const Model clusters = session.train_kmeans(input, {.components = 3, .iterations = 2}).model;
  session.save_model(clusters, folder / "kmeans.h5");
  EXPECT_EQ(session.load_model(folder / "kmeans.h5"), clusters);
  EXPECT_EQ(std::get<Matrix>(session.load_start(folder / "kmeans.h5")), centres(clusters));
}

TEST_F(SessionTest, StaysUsableAfterEachKindOfFailure) {
  const GmmModel before = session.train_gmm(input, brief).model;
  Matrix spoilt = data.rows;
  spoilt(8999, 2) = std::numeric_limits<double>::quiet_NaN();
  EXPECT_THAT(message_of<Error>([&] { session.train_gmm(whole(spoilt), brief); }),
              HasSubstr("row 8999, column 2"));
  EXPECT_THROW(session.train_gmm(input, {}), UsageError);
  EXPECT_THROW(session.train_gmm({Array{data.rows.values.data(), 0, 3}}, brief), Error);
  EXPECT_THROW(session.train_gmm({Array{data.rows.values.data(), 10, 0}}, brief), Error);
  EXPECT_THROW(session.train_gmm({Array{static_cast<const float*>(nullptr), 10, 3}}, brief), Error);
  EXPECT_THAT(message_of<Error>([&] {
                session.predict(before, {Array{data.rows.values.data(), 10, 2}});
              }),
              AllOf(HasSubstr("2 columns"), HasSubstr("has 3")));
  EXPECT_EQ(session.train_gmm(input, brief).model, before);
}

TEST_F(SessionTest, AStopRequestFromTheObserverEndsEveryRank) {
  struct Stopper : Observer {
    void progress(const Progress& progress) override {
      if (progress.label.starts_with("EM")) source.request_stop();
    }
    std::stop_source source;
  } stopper;
  EXPECT_THROW(session.train_gmm(input, brief, {.observer = &stopper, .stop = stopper.source.get_token()}),
               Stopped);
}

TEST_F(SessionTest, ADryRunReadsNoRows) {
  const Matrix unusable(5000, 3, std::numeric_limits<double>::quiet_NaN());
  const Report report = session.train_gmm(whole(unusable), brief, {.dry_run = true}).report;
  EXPECT_EQ(report.blocks, 2U);
  EXPECT_THAT(report.stages, Contains("EM"));
  EXPECT_FALSE(report.reservations.empty());
}

TEST_F(SessionTest, CallsFromSeveralThreadsGiveWhatEachGivesAlone) {
  if (session.ranks() > 1) GTEST_SKIP() << "the calls would begin in another order on each rank";
  const auto train = [&] { return session.train_gmm(input, brief).model; };
  auto other = std::async(std::launch::async, train);
  const GmmModel mine = train();
  EXPECT_EQ(other.get(), mine);
  EXPECT_EQ(train(), mine);
}

TEST_F(SessionTest, ACustomPassSeesEachRowOnceAndMayRepeat) {
  int passes = 0;
  const experimental::Pass pass{.sums = [](std::size_t) { return 2; },
                                .accumulate =
                                    [&](const experimental::Block& block, std::span<double> terms) {
                                      for (std::size_t r = 0; r < block.rows; ++r) {
                                        const std::size_t row = block.first_row + r;
                                        terms[0] += static_cast<double>(row);
                                        terms[1] += block.row(r)[2] == data.rows(row, 2) ? 1 : 0;
                                      }
                                    },
                                .repeat = [&](std::span<const double>) { return ++passes < 3; }};
  EXPECT_EQ(run_pass(session, input, pass).totals, (std::vector<double>{8999.0 * 4500, 9000}));
  EXPECT_EQ(passes, 3);
}

TEST_F(SessionTest, ACustomPassThatFailsInOneBlockFailsEverywhere) {
  experimental::Pass pass{.sums = [](std::size_t) { return 1; },
                          .accumulate =
                              [](const experimental::Block& block, std::span<double>) {
                                if (block.first_row > 8000) throw std::runtime_error("my own fault");
                              }};
  EXPECT_EQ(message_of<std::runtime_error>([&] { run_pass(session, input, pass); }), "my own fault");
  pass.accumulate = [](const experimental::Block&, std::span<double> terms) {
    terms[0] = std::numeric_limits<double>::infinity();
  };
  EXPECT_THROW(run_pass(session, input, pass), Error);
}

TEST(Criteria, CountTheFreeParameters) {
  // 2 weights less one, 6 means, 6 variances; ln 100 = 4.605170185988091.
  const Criteria criteria = information_criteria({{0.5, 0.5}, Matrix(2, 3), Matrix(2, 3, 1)}, -2.5, 100);
  EXPECT_DOUBLE_EQ(criteria.aic, 500 + 2 * 13);
  EXPECT_DOUBLE_EQ(criteria.bic, 500 + 13 * 4.605170185988091);
}

}  // namespace
}  // namespace mixtide
