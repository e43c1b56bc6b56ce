// Each way to train, on fake cards: against the CPU, on other cards, and resumed.
#include <gmock/gmock.h>

#include <mixtide/gpu/program.hpp>

#include "fake/fake_host.hpp"
#include "rig/rig.hpp"
#include "rig/ways.hpp"
#include "support/scratch.hpp"

namespace mixtide::testing {
namespace {

using gpu::Tier;
using gpu::fake::Host;

constexpr std::size_t rows_per_block = 32;

Session on_cards(const Host& host, std::uint64_t gpu_memory = 0, std::size_t threads = 1,
                 std::size_t batch_blocks = 4) {
  return session_on(
      host.driver(),
      {.memory = 1 << 30, .threads = threads, .device = DeviceChoice::gpu, .gpu_memory = gpu_memory},
      rows_per_block, batch_blocks);
}

class GpuTraining : public ::testing::TestWithParam<Way> {
 protected:
  Outcome train(Session session, const RunOptions& run = {}) const {
    return train_by(GetParam(), session, data_, run);
  }

  const WayData data_{{.rows = 150, .columns = 3, .components = 3, .separation = 2}};
};

TEST_P(GpuTraining, MatchesTheCpuAndHasTheSameBitsAnywhere) {
  const Outcome on_cpu =
      train(session_on(nullptr, {.threads = 1, .device = DeviceChoice::cpu}, rows_per_block));
  const Host one(1);
  const Outcome expected = train(on_cards(one));
  EXPECT_EQ(expected.report.device, "gpu");
  EXPECT_LT(distance_between(expected, on_cpu), GetParam().precision == Precision::float64 ? 1e-9 : 1e-4);

  // Batches of one block, and a cache that holds some of each card's blocks.
  const GpuPlan plan = train(on_cards(one, 0, 1, 1), {.dry_run = true}).report.gpus.at(0);
  const std::uint64_t cap = fixed_bytes(plan) + cache_bytes(plan) / 2;
  struct Canceller : Observer {
    void message(Severity /*severity*/, std::string_view text) override {
      if (text == "checkpoint saved" && ++saves == limit) source.request_stop();
    }
    int limit = 0;
    int saves = 0;
    std::stop_source source;
  };
  // Every pass pauses after its first batch. Each run goes on for longer than the one before.
  const ScratchFolder folder;
  std::optional<Outcome> resumed;
  int runs = 0;
  for (; !resumed && runs < 12; ++runs) {
    Host host(1 + runs % 2);
    Session session = on_cards(host, cap, 2, 1);
    train_by(GetParam(), session, data_, {.dry_run = true});  // The start-up check is not counted as work.
    host.reset_use();
    Canceller canceller;
    canceller.limit = 2 << 2 * runs;
    try {
      resumed = train_by(GetParam(), session, data_,
                         {.observer = &canceller,
                          .stop = canceller.source.get_token(),
                          .output = folder / "model.h5",
                          .checkpoint = {.seconds = 1e-9}});
    } catch (const Stopped&) {
      EXPECT_GE(canceller.saves, canceller.limit);
    }
    EXPECT_LE(host.use(0).peak_bytes, cap);
    EXPECT_EQ(host.live_objects(), 0);
    EXPECT_THAT(host.misuses(), ::testing::IsEmpty());
  }
  EXPECT_GT(runs, 1);
  EXPECT_TRUE(resumed && resumed->model == expected.model && resumed->score == expected.score);
}

INSTANTIATE_TEST_SUITE_P(Gpu, GpuTraining, ::testing::ValuesIn(all_ways()),
                         ::testing::PrintToStringParamName());

TEST(GpuWeights, StayOnTheCardWithTheirBlocks) {
  const Synthetic data = make_blobs({.rows = 150, .columns = 3, .components = 3});
  const std::vector<double> weights(150, 2);
  const auto sent_per_iteration = [&](const double* by_row) {
    Host host(1, Tier::mma);
    Session session = on_cards(host);
    const auto sent = [&](std::size_t iterations) {
      host.reset_use();
      session.train_gmm(
          {Array{.values = data.rows.values.data(), .rows = 150, .columns = 3, .weights = by_row}},
          {.init = data.start, .iterations = iterations, .tolerance = 0});
      return host.use(0).uploaded_bytes;
    };
    sent(0);  // With the start-up check.
    const std::uint64_t once = sent(1);
    return std::pair(once, sent(2) - once);
  };
  const auto [first, later] = sent_per_iteration(nullptr);
  EXPECT_EQ(sent_per_iteration(weights.data()), std::pair(first + 150 * sizeof(double), later));
}

TEST(GpuEmbeddings, TheLargestModelNeedsUnder7GiB) {
  const algorithms::Workload workload{
      .columns = 1024, .block_rows = 512, .centres = 65'536, .clusters = 65'536, .weighted = true};
  for (const Tier tier : {Tier::plain, Tier::wgmma}) {
    const gpu::Target target{workload, tier};
    const gpu::Footprint sizes = gpu::footprint(target, gpu::preferred_batch_blocks(target));
    EXPECT_GE(gpu::preferred_batch_blocks(target), 64);
    EXPECT_LT(sizes.parameters + sizes.accumulator + sizes.scratch, std::uint64_t{7} << 30);
  }
}

}  // namespace
}  // namespace mixtide::testing
