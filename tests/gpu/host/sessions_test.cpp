// Whole calls of the public API on fake cards.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <future>
#include <utility>

#include "fake/fake_host.hpp"
#include "rig/rig.hpp"
#include "support/arrays.hpp"
#include "support/oracle.hpp"
#include "support/scratch.hpp"
#include "support/synthetic.hpp"

namespace mixtide::testing {
namespace {

using gpu::Tier;
using gpu::fake::Fault;
using gpu::fake::Host;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr std::size_t block_rows = 16;
constexpr std::size_t columns = 5;
constexpr std::size_t components = 4;
constexpr std::size_t block_bytes = block_rows * columns * sizeof(double);

/// The last block is short.
Synthetic blobs(std::size_t blocks) {
  return make_blobs(
      {.rows = blocks * block_rows - 5, .columns = columns, .components = components, .separation = 2});
}

Session open(const Host& host, std::uint64_t gpu_memory = 0, std::size_t threads = 2,
             std::size_t batch_blocks = 4) {
  return session_on(
      host.driver(),
      {.memory = 1 << 30, .threads = threads, .device = DeviceChoice::gpu, .gpu_memory = gpu_memory},
      block_rows, batch_blocks);
}

Trained<GmmModel> em(Session& session, const Synthetic& data, std::size_t iterations = 1,
                     const RunOptions& run = {}) {
  return session.train_gmm(input_of(data.rows),
                           {.init = data.start, .iterations = iterations, .tolerance = 0}, run);
}

GpuPlan plan_of(Session session, const Synthetic& data) {
  return em(session, data, 1, {.dry_run = true}).report.gpus.at(0);
}

void expect_clean(const Host& host) {
  EXPECT_EQ(host.live_objects(), 0);
  EXPECT_THAT(host.misuses(), IsEmpty());
}

struct Results {
  KMeansModel centroids;
  GmmModel mixture;
  std::vector<std::vector<double>> predictions;
  bool operator==(const Results&) const = default;
};

const GmmOptions from_scratch{
    .components = components, .kmeans_iterations = 1, .iterations = 2, .tolerance = 0};

Results run_all(Session& session, const Matrix& rows) {
  const ScratchFolder folder;
  const Input input = input_of(rows);
  Results results{
      session.train_kmeans(input, {.components = components, .init = KMeansInit::plus_plus, .iterations = 2})
          .model,
      session.train_gmm(input, from_scratch).model};
  const Prediction by_centroids = session.predict(results.centroids, input, {}, {.output = folder / "k.h5"});
  const Prediction by_mixture =
      session.predict(results.mixture, input, {.posteriors = 2}, {.output = folder / "g.h5"});
  EXPECT_EQ(by_mixture.report.device, "gpu");
  EXPECT_GE(by_mixture.report.blocks, 20);
  results.predictions = {{by_centroids.score, by_mixture.score}};
  for (const char* name : {"assignments", "squared_distance"})
    results.predictions.push_back(read_hdf5(folder / "k.h5", name).values);
  for (const char* name : {"assignments", "log_likelihood", "posteriors", "posterior_components"}) {
    results.predictions.push_back(read_hdf5(folder / "g.h5", name).values);
  }
  return results;
}

class SameBits : public ::testing::TestWithParam<Tier> {};

TEST_P(SameBits, ForAnyCardsAndMemory) {
  const Synthetic data = blobs(21);
  const auto fixed = [&](std::size_t batch_blocks) {
    Session session = open(Host(1, GetParam()), 0, 1, batch_blocks);
    return fixed_bytes(
        session.train_gmm(input_of(data.rows), from_scratch, {.dry_run = true}).report.gpus.at(0));
  };
  struct Case {
    int cards;
    std::uint64_t gpu_memory;
    std::size_t threads;
  };
  // With `least`, batches have one block and the cache has one at most.
  const std::uint64_t least = fixed(1) + 1024;
  std::vector<Case> cases{
      {1, 0, 1}, {4, least, 2}, {2, fixed(4) + 5 * block_bytes, 3}, {1, least, 2}, {4, 0, 2}};
  if (GetParam() != Tier::plain) cases.resize(2);  // Matrix instructions are slow to emulate.
  std::optional<Results> first;
  for (const Case& one : cases) {
    SCOPED_TRACE(std::to_string(one.cards) + " cards of " + std::to_string(one.gpu_memory));
    Host host(one.cards, GetParam());
    Session session = open(host, one.gpu_memory, one.threads);
    em(session, data, 1, {.dry_run = true});  // The start-up check is not counted as work.
    host.reset_use();
    const Results results = run_all(session, data.rows);
    if (!first) first = results;
    EXPECT_TRUE(results == *first);
    for (int card = 0; card < one.cards; ++card) {
      EXPECT_GT(host.use(card).launches, 0);
      EXPECT_GE(host.use(card).uploaded_bytes, 4 * 5 * block_bytes);
      EXPECT_LE(host.use(card).peak_bytes, one.gpu_memory > 0 ? one.gpu_memory : 1 << 30);
    }
    EXPECT_EQ(host.reductions() > 0, one.cards > 1);
    expect_clean(host);
  }
}

INSTANTIATE_TEST_SUITE_P(Gpu, SameBits, ::testing::Values(Tier::plain, Tier::mma),
                         [](const auto& one) { return one.param == Tier::plain ? "Plain" : "TensorCores"; });

TEST(GpuSession, StepsAndColumnsMatchThePlainLoops) {
  const Synthetic data = blobs(21);
  Host host(3);
  Session session = open(host);
  EXPECT_LT(
      oracle::model_error(em(session, data).model, oracle::em_step(data.rows, data.start), data.rows.rows),
      1e-4);

  const Matrix lloyd =
      session.train_kmeans(input_of(data.rows), {.init = data.start.means, .iterations = 1}).model.centroids;
  EXPECT_THAT(lloyd.values, ::testing::Pointwise(::testing::DoubleNear(1e-6),
                                                 oracle::lloyd_step(data.rows, data.start.means).values));

  const Scan scan = session.scan(input_of(data.rows), {.statistics = true});
  for (std::size_t d = 0; d < columns; ++d) {
    std::vector<double> column;
    for (std::size_t row = 0; row < data.rows.rows; ++row) column.push_back(data.rows(row, d));
    EXPECT_EQ(scan.minimum[d], std::ranges::min(column));
    EXPECT_EQ(scan.maximum[d], std::ranges::max(column));
  }
}

TEST(GpuSession, ShortlistsGiveWayToExactEm) {
  const Synthetic data = blobs(5);
  Host host(1);
  Session session = open(host);
  const Trained<GmmModel> asked = session.train_gmm(
      input_of(data.rows), {.init = data.start, .iterations = 2, .tolerance = 0, .shortlist = true});
  EXPECT_FALSE(asked.shortlist.has_value());
  EXPECT_FALSE(asked.model.provenance.contains("shortlist"));
  EXPECT_EQ(asked.model.means.values, em(session, data, 2).model.means.values);
}

TEST(GpuMemory, WithoutTheCacheIsTheSameForTenTimesTheRows) {
  std::vector<std::uint64_t> uncached;
  for (const std::size_t blocks : {5, 50}) {
    const Synthetic data = blobs(blocks);
    Host host(1);
    Session session = open(host);
    const GpuPlan plan =
        session.train_gmm(input_of(data.rows), from_scratch, {.dry_run = true}).report.gpus.at(0);
    host.reset_use();
    const GmmModel model = session.train_gmm(input_of(data.rows), from_scratch).model;
    EXPECT_EQ(host.use(0).peak_bytes, fixed_bytes(plan) + cache_bytes(plan));
    EXPECT_NEAR(cache_bytes(plan), blocks * block_bytes, 256);
    uncached.push_back(host.use(0).peak_bytes - cache_bytes(plan));

    host.reset_use();
    session.predict(model, input_of(data.rows));  // One pass, so there is no cache.
    uncached.push_back(host.use(0).peak_bytes);
  }
  EXPECT_EQ(uncached[0], uncached[2]);
  EXPECT_EQ(uncached[1], uncached[3]);
}

TEST(GpuMemory, CachedBlocksAreSentOnce) {
  const Synthetic data = blobs(21);
  const std::uint64_t fixed = fixed_bytes(plan_of(open(Host(1)), data));
  const auto sent_per_iteration = [&](std::uint64_t gpu_memory) {
    Host host(1);
    Session session = open(host, gpu_memory);
    em(session, data, 1, {.dry_run = true});
    host.reset_use();
    em(session, data, 1);
    const std::uint64_t one = host.use(0).uploaded_bytes;
    host.reset_use();
    em(session, data, 2);
    return host.use(0).uploaded_bytes - one;
  };
  const std::uint64_t model_alone = sent_per_iteration(0);
  EXPECT_EQ(sent_per_iteration(fixed) - model_alone, data.rows.values.size() * sizeof(double));
  EXPECT_EQ(sent_per_iteration(fixed + 8 * block_bytes) - model_alone, 13 * block_bytes);
}

TEST(GpuMemory, AHoldoutNeedsNoMoreAndIsNotTakenForCachedBlocks) {
  const Synthetic data = blobs(12);
  Array rows{data.rows.values.data(), data.rows.rows, columns, false, {.holdout = 0.6}};
  const GmmOptions options{.init = data.start, .iterations = 2, .tolerance = 0, .patience = 2};
  const std::uint64_t least = fixed_bytes(plan_of(open(Host(1, Tier::plain), 0, 1, 1), data)) + 1024;
  std::optional<Trained<GmmModel>> first;
  for (const auto& [cards, cap] : {std::pair(1, least), std::pair(2, std::uint64_t{1} << 30)}) {
    Host host(cards, Tier::plain);
    Session session = open(host, cap);
    em(session, data, 1, {.dry_run = true});  // The start-up check is not counted as work.
    host.reset_use();
    rows.view.part.reset();
    const auto trained = session.train_gmm({rows}, options);
    if (!first) first = trained;
    EXPECT_EQ(trained.model, first->model);
    EXPECT_EQ(trained.holdout_history, first->holdout_history);
    rows.view.part = Part::holdout;
    EXPECT_EQ(session.predict(trained.model, {rows}).score, trained.holdout_score);
    EXPECT_LE(host.use(0).peak_bytes, cap);
    expect_clean(host);
  }
}

TEST(GpuMemory, ADryRunAllocatesNothing) {
  const Synthetic data = blobs(3);
  Host host(2);
  Session session = open(host, 32 << 20);
  em(session, data, 1, {.dry_run = true});
  host.reset_use();
  const Report report = em(session, data, 1, {.dry_run = true}).report;
  ASSERT_EQ(report.gpus.size(), 2);
  EXPECT_EQ(report.gpus[1].card, "GPU 1 (Fake 1)");
  EXPECT_EQ(report.gpus[1].memory, 32 << 20);
  EXPECT_EQ(host.calls(), 0);
}

TEST(GpuMemory, ACapThatIsTooSmallIsRefusedWithOneThatWorks) {
  const Synthetic data = blobs(3);
  Host host(1);
  Session session = open(host, 1000);
  const std::string message = error_of([&] { em(session, data); });
  ASSERT_THAT(message,
              AllOf(HasSubstr("GPU 0 (Fake 0)"), HasSubstr("sums"), HasSubstr("with --gpu-memory ")));
  Session advised = open(host, std::stoull(message.substr(message.rfind("memory ") + 7)) << 20);
  EXPECT_EQ(em(advised, data).iterations, 1);
  expect_clean(host);
}

TEST(GpuMemory, AFailedAllocationListsWhatHoldsTheCard) {
  struct Intruder : Observer {
    void message(Severity /*severity*/, std::string_view text) override {
      if (text.find("on GPU 0") != std::string_view::npos) host->occupy(0, (1 << 30) - 100);
    }
    Host* host = nullptr;
  } intruder;  // The cards are announced once the plan is made.
  Host host(1);
  intruder.host = &host;
  Session session = open(host);
  EXPECT_THAT(error_of([&] { em(session, blobs(3), 1, {.observer = &intruder}); }),
              AllOf(HasSubstr("GPU 0 (Fake 0) could not give"), HasSubstr("100 B"),
                    HasSubstr("block cache (3 blocks)")));
  expect_clean(host);
}

TEST(GpuCleanUp, AfterAFailureOfAnyOneCall) {
  const Synthetic data = blobs(5);
  const ScratchFolder folder;
  Host host(2);
  Session session = open(host, fixed_bytes(plan_of(open(Host(1), 0, 1, 2), data)) + 2 * block_bytes, 1, 2);
  const auto work = [&] {
    const GmmModel model = em(session, data, 0).model;
    return session.predict(model, input_of(data.rows), {}, {.output = folder / "out.h5"}).score;
  };
  const double expected = work();
  // A failure in NCCL leaves later jobs to the host, and then they make fewer calls.
  for (std::uint64_t call = 0;; ++call) {
    host.reset_use();
    host.fail_after(call);
    double score = 0;
    const std::string message = error_of([&] { score = work(); });
    ASSERT_EQ(host.live_objects(), 0) << "after call " << call;
    if (host.calls() <= call) {
      EXPECT_GT(call, 100);
      EXPECT_EQ(score, expected);
      break;
    }
    ASSERT_THAT(message, HasSubstr("GPU ")) << "call " << call;
  }
  expect_clean(host);
}

TEST(GpuCleanUp, AfterBadDataOrACancellation) {
  Synthetic data = blobs(21);
  Host host(2);
  Session session = open(host);
  const GmmModel expected = em(session, data).model;

  struct Canceller : Observer {
    void progress(const Progress& /*progress*/) override { source.request_stop(); }
    std::stop_source source;
  } canceller;
  EXPECT_THROW(em(session, data, 50, {.observer = &canceller, .stop = canceller.source.get_token()}),
               Stopped);
  expect_clean(host);

  const double good =
      std::exchange(data.rows(200, 3), std::nan(""));  // Earlier blocks are in flight by then.
  EXPECT_THAT(error_of([&] { em(session, data); }), HasSubstr("row 200, column 3"));
  expect_clean(host);

  data.rows(200, 3) = good;
  EXPECT_EQ(em(session, data).model, expected);
}

TEST(GpuSession, ResumesFromPausedPassesOnOtherCards) {
  const Synthetic data = blobs(21);
  const ScratchFolder folder;
  write_npy(folder / "rows.npy", {{data.rows.rows, columns}, data.rows.values});
  const Input input{Files{{folder / "rows.npy"}}};
  const GmmModel expected = open(Host(1)).train_gmm(input, from_scratch).model;

  // Every pass pauses after its first batch, and each run ends after a few of those.
  struct Canceller : Observer {
    void message(Severity /*severity*/, std::string_view text) override {
      if (text == "checkpoint saved" && ++saves == 7) source.request_stop();
    }
    int saves = 0;
    std::stop_source source;
  };
  std::optional<Trained<GmmModel>> trained;
  int runs = 0;
  for (; !trained && runs < 100; ++runs) {
    Host host(1 + runs % 3);
    Canceller canceller;
    const RunOptions run{.observer = &canceller,
                         .stop = canceller.source.get_token(),
                         .output = folder / "model.h5",
                         .checkpoint = {.seconds = 1e-9}};
    try {
      trained = open(host).train_gmm(input, from_scratch, run);
    } catch (const Stopped&) {
      expect_clean(host);
    }
  }
  EXPECT_GT(runs, 3);
  EXPECT_TRUE(trained && trained->model == expected);
}

TEST(GpuCleanUp, AfterACardIsLost) {
  const Synthetic data = blobs(8);
  Host host(2);
  Session session = open(host);
  struct Breaker : Observer {
    void progress(const Progress& /*progress*/) override { host->set_fault(1, Fault::lost); }
    Host* host = nullptr;
  } breaker;
  breaker.host = &host;
  EXPECT_THAT(error_of([&] { em(session, data, 3, {.observer = &breaker}); }), HasSubstr("GPU 1 failed"));
  expect_clean(host);
}

TEST(GpuSession, ConcurrentCallsShareTheCards) {
  const Synthetic data = blobs(8);
  Host host(2);
  Session session = open(host);
  const auto fit = [&] { return em(session, data, 2).model; };
  auto first = std::async(std::launch::async, fit);
  auto second = std::async(std::launch::async, fit);
  const GmmModel third = fit();
  EXPECT_EQ(first.get(), third);
  EXPECT_EQ(second.get(), third);
  expect_clean(host);
}

/// The device that --device auto takes, then its warnings.
std::vector<std::string> automatic(const std::shared_ptr<gpu::Driver>& driver) {
  Warnings warnings;
  Session session = session_on(driver, {.memory = 256 << 20, .threads = 1}, block_rows);
  const Report report = em(session, blobs(3), 1, {.observer = &warnings}).report;
  warnings.all.insert(warnings.all.begin(), report.device + std::to_string(report.gpus.size()));
  return warnings.all;
}

TEST(GpuChoice, AutoTakesTheCardsThatWork) {
  EXPECT_THAT(automatic(nullptr), ElementsAre("cpu0"));
  EXPECT_THAT(automatic(Host(0).driver()), ElementsAre("cpu0"));
  Host host(2);
  EXPECT_THAT(automatic(host.driver()), ElementsAre("gpu2", HasSubstr("cards differ (Fake 0 and Fake 1)")));
  host.set_fault(0, Fault::unusable);
  EXPECT_THAT(automatic(host.driver()), ElementsAre("gpu1", HasSubstr("Fake 0")));
  host.set_fault(1, Fault::unusable);
  EXPECT_THAT(automatic(host.driver()), ElementsAre("cpu0", HasSubstr("computing on the CPU")));
}

TEST(GpuChoice, AutoKeepsTheDriverWithinTheHostsBudget) {
  Host host(1);
  host.set_host_bytes(300 << 20);
  EXPECT_THAT(automatic(host.driver()), ElementsAre("cpu0", HasSubstr("--memory is 256")));
}

TEST(GpuChoice, GpuWithoutOneIsAnErrorAndCpuTouchesNone) {
  Session required = open(Host(0));
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT(error_of([&] { em(required, blobs(1)); }),
                AllOf(HasSubstr("--device gpu"), HasSubstr("no NVIDIA driver")));
  }
  Host host(1);
  Session session = session_on(host.driver(), {.device = DeviceChoice::cpu});
  EXPECT_EQ(em(session, blobs(1)).report.device, "cpu");
  EXPECT_EQ(host.calls(), 0);
}

TEST(GpuChoice, ACardThatComputesWronglyIsNamed) {
  Host host(3);
  host.set_fault(2, Fault::wrong_bits);
  EXPECT_THAT(error_of([&] { automatic(host.driver()); }),
              AllOf(HasSubstr("GPU 2 (Fake 2)"), HasSubstr("computes wrongly")));
  expect_clean(host);
}

}  // namespace
}  // namespace mixtide::testing
