// Several ranks on fake cards: how they divide them, reduce, and fail together.
#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <random>
#include <thread>

#include "../../../gpu/src/placement.hpp"
#include "fake/fake_host.hpp"
#include "rig/rig.hpp"
#include "support/synthetic.hpp"
#include "support/thread_ranks.hpp"

namespace mixtide::testing {
namespace {

using namespace std::chrono_literals;
using gpu::fake::Fault;
using gpu::fake::Host;
using gpu::fake::NcclFault;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

struct Cluster {
  Host host;
  int ranks = 1;
  gpu::Options options = {.required = true, .batch_blocks = 3};
  std::vector<std::vector<int>> visible = {};  ///< By rank; empty for all.
  std::function<void()> once_open = [] {};

  Warnings warnings = {};
  std::vector<std::vector<gpu::CardPlan>> plans = {};

  Passes run(std::size_t rows = 330) {
    const Synthetic data = make_blobs({.rows = rows, .columns = 5, .components = 4});
    Passes results;
    plans.resize(static_cast<std::size_t>(ranks));
    on_ranks({.ranks = ranks, .threads = 2, .observer = &warnings}, [&](engine::Context& context) {
      const int rank = context.ranks().rank();
      const auto gpus = gpu::Gpus::open(
          context, host.driver(visible.empty() ? std::vector<int>() : visible[rank]), options);
      plans[rank] = gpus->plans();
      if (rank == 0) {
        host.reset_use();
        once_open();
      }
      context.ranks().pulse(false, 0);
      run_passes(context, *gpus->device(true), {data.rows, data.start, 16}, results);
    });
    return results;
  }

  void expect_clean() const {
    EXPECT_EQ(host.live_objects(), 0);
    EXPECT_THAT(host.misuses(), IsEmpty());
  }
};

Passes alone(std::size_t rows = 330) { return Cluster{Host(1)}.run(rows); }

TEST(GpuRanks, DivideTheCardsAndReduceWithNccl) {
  const Passes expected = alone();
  for (const auto& [ranks, cards] : {std::pair(2, 4), {3, 4}, {2, 2}}) {
    Cluster cluster{Host(cards), ranks};
    EXPECT_TRUE(cluster.run() == expected) << ranks << " ranks";
    EXPECT_EQ(cluster.host.reductions(), 2 * 5);
    for (int card = 0; card < cards; ++card) EXPECT_GT(cluster.host.use(card).launches, 0);
    EXPECT_THAT(cluster.warnings.all, IsEmpty());
    cluster.expect_clean();
  }
}

TEST(GpuRanks, TakeBlocksFromOneThatIsHeldUp) {
  /// Holds up block 0 until another rank has begun `awaited`.
  struct HeldUp : engine::Kernel {
    HeldUp(engine::Kernel& kernel, std::atomic<bool>& flag) : inner(kernel), helped(flag) {}
    bool holds(std::uint64_t block) const override { return inner.holds(block); }
    void process(std::size_t worker, std::span<const engine::Block> batch) override {
      if (batch.back().index == awaited) helped = true;
      for (int tries = 0; batch.front().index == 0 && !helped && tries < 3000; ++tries) {
        std::this_thread::sleep_for(10ms);
      }
      EXPECT_TRUE(helped || batch.front().index != 0);
      inner.process(worker, batch);
    }
    void finish() override { inner.finish(); }
    std::uint64_t awaited = 10;  ///< The last of the first of two ranks.
    engine::Kernel& inner;
    std::atomic<bool>& helped;
  };
  const Synthetic data = make_blobs({.rows = 330, .columns = 5, .components = 4});
  const auto source =
      engine::make_array_source({data.rows.values.data(), engine::ElementType::float64, 330, 5});
  const auto sums_on = [&](int ranks) {
    Host host(ranks);
    std::array<std::atomic<bool>, 3> helped{ranks == 1, true, ranks == 1};
    std::vector<double> found;
    on_ranks({.ranks = ranks}, [&](engine::Context& context) {
      const auto gpus = gpu::Gpus::open(context, host.driver({}), {.required = true, .batch_blocks = 3});
      const auto device = gpus->device(true);
      engine::Dataset blocks(context, *source, {.block_rows = 16});
      const auto kernels = device->bind(context, blocks, {.columns = 5, .block_rows = 16, .centres = 4});
      for (std::atomic<bool>& flag : helped) {
        const auto kernel = kernels->cluster_sums(data.start.means, algorithms::Moments::none);
        HeldUp held_up(*kernel, flag);
        engine::run_pass(context, blocks, {"uneven"}, held_up);
        const engine::ExactSums sums = kernel->reduce(context.ranks());
        for (std::size_t i = 0; context.ranks().is_root() && i < sums.size(); ++i) found.push_back(sums[i]);
      }
    });
    EXPECT_THAT(host.misuses(), IsEmpty());
    return found;
  };
  EXPECT_EQ(sums_on(2), sums_on(1));
}

TEST(GpuRanks, NeedNotAllHaveBlocks) { EXPECT_TRUE((Cluster{Host(4), 3}.run(20)) == alone(20)); }

TEST(GpuRanks, ThatShareACardKeepToTheirShareAndReduceOnTheHost) {
  Cluster cluster{Host(1), 3};
  cluster.host.occupy(0, 100 << 20);
  EXPECT_TRUE(cluster.run() == alone());
  EXPECT_EQ(cluster.host.reductions(), 0);
  for (const auto& plans : cluster.plans) {
    EXPECT_THAT(plans.at(0).capacity, AllOf(::testing::Le((924 << 20) / 3), ::testing::Gt(200 << 20)));
  }
  cluster.expect_clean();
}

TEST(GpuRanks, UseOnlyWhatTheySeeAndWereGranted) {
  Cluster seeing{Host(4), 2};
  seeing.visible = {{3, 1}, {1}};
  seeing.run();
  EXPECT_EQ(seeing.plans[0].at(0).card, "GPU 0 (Fake 3)");
  EXPECT_EQ(seeing.plans[1].at(0).card, "GPU 0 (Fake 1)");
  EXPECT_EQ(seeing.host.use(0).peak_bytes + seeing.host.use(2).peak_bytes, 0);

  Cluster granted{Host(4)};
  granted.options.grant = "gpu2";
  granted.run();
  ASSERT_THAT(granted.plans[0], SizeIs(1));
  EXPECT_EQ(granted.plans[0][0].card, "GPU 2 (Fake 2)");
}

TEST(GpuRanks, OfUnlikeCardsAllUseTheOldestKernels) {
  Cluster cluster{Host(2, gpu::Tier::mma), 2};
  cluster.host.set_tier(1, gpu::Tier::plain);
  EXPECT_TRUE(cluster.run() == alone());
}

TEST(GpuRanks, AllTakeTheCpuIfOneHasNoCard) {
  const Host with(1);
  const Host without(0);
  Warnings warnings;
  on_ranks({.ranks = 2, .observer = &warnings}, [&](engine::Context& context) {
    EXPECT_EQ(gpu::Gpus::open(context, (context.ranks().is_root() ? with : without).driver(), {}), nullptr);
  });
  EXPECT_THAT(warnings.all, ElementsAre(AllOf(HasSubstr("rank 1"), HasSubstr("no NVIDIA driver"))));
}

TEST(GpuNccl, ThatIsMissingOrDoesNotConnectLeavesTheSumsToTheHost) {
  const Passes expected = alone();
  for (const NcclFault fault :
       {NcclFault::missing, NcclFault::never_connects, NcclFault::hangs, NcclFault::fails}) {
    Cluster cluster{Host(4), 2};
    cluster.options.patience = 300ms;
    cluster.host.set_nccl_fault(fault);
    EXPECT_TRUE(cluster.run() == expected);
    EXPECT_EQ(cluster.host.reductions(), 0);
    EXPECT_THAT(cluster.warnings.all,
                AllOf(SizeIs(fault == NcclFault::missing ? 0 : 1), Each(HasSubstr("NCCL"))));
    cluster.expect_clean();
  }
}

TEST(GpuNccl, ThatBreaksLaterEndsAllRanks) {
  for (const NcclFault fault : {NcclFault::hangs, NcclFault::fails}) {
    Cluster cluster{Host(2), 2};
    cluster.options.patience = 1s;
    cluster.once_open = [&] { cluster.host.set_nccl_fault(fault); };
    EXPECT_THAT(error_of([&] { cluster.run(); }),
                HasSubstr(fault == NcclFault::hangs ? "NCCL did not answer in 1 s" : "NCCL failed"));
    cluster.expect_clean();
  }
}

TEST(GpuRanks, AllEndWhenOneCallFails) {
  Cluster cluster{Host(2), 2};
  cluster.run(64);
  const std::uint64_t calls = cluster.host.calls();
  for (std::uint64_t call = 0; call < calls * 9 / 10; call += calls / 12) {
    cluster.once_open = [&] { cluster.host.fail_after(call); };
    EXPECT_THAT(error_of([&] { cluster.run(64); }), HasSubstr("GPU ")) << "call " << call;
    cluster.expect_clean();
  }
}

TEST(GpuRanks, AllEndWhenACardHangs) {
  Cluster cluster{Host(2), 2};
  cluster.options.patience = 500ms;
  cluster.once_open = [&] { cluster.host.set_fault(1, Fault::hangs); };
  EXPECT_THAT(error_of([&] { cluster.run(); }), HasSubstr("GPU 1 (Fake 1) did not finish a batch in 0.5 s"));
}

TEST(GpuSurvey, SaysWhyEachCardIsUnusable) {
  Host host(4);
  host.set_fault(1, Fault::unusable);
  host.set_fault(2, Fault::wrong_bits);
  const gpu::Survey found = gpu::survey(host.driver(), {.grant = "0 1 2"});
  std::vector<std::string> problems;
  for (const auto& card : found.cards) problems.push_back(card.problem);
  EXPECT_THAT(problems, ElementsAre("", HasSubstr("cannot be opened"), HasSubstr("computes wrongly"),
                                    HasSubstr("granted only")));
  EXPECT_EQ(found.nccl, "2.28.9");
  EXPECT_EQ(gpu::survey(Host(0).driver(), {}).problem, "no NVIDIA driver is installed");
}

TEST(GpuPlacement, ReadsAGrantByNumberOrUuid) {
  // nvidia-smi numbers cards by their bus; CUDA puts the fastest first.
  const std::vector<gpu::CardInfo> seen{
      {0, "", "GPU-aa-0", "c"}, {1, "", "GPU-bb-1", "a"}, {2, "", "GPU-cc-2", "b"}};
  const auto granted = [&](const std::string& grant) {
    std::vector<int> indices;
    for (const gpu::CardInfo& card : gpu::granted_cards(seen, grant)) indices.push_back(card.index);
    return indices;
  };
  EXPECT_THAT(granted(" "), ElementsAre(0, 1, 2));
  EXPECT_THAT(granted("2 gpu0 GPU-0"), ElementsAre(0, 1));
  EXPECT_THAT(granted("GPU-cc-2"), ElementsAre(2));
  EXPECT_THAT(granted("5 6 7"), SizeIs(3));
  EXPECT_THAT(error_of([&] { granted("gpu7"); }), HasSubstr("'gpu7'"));
}

TEST(GpuPlacement, GivesEveryRankACardAndEveryCardARank) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const std::size_t cards = 1 + random() % 6;
    const bool all_see_all = trial % 2 == 0;
    gpu::CardsByRank seen(1 + random() % 8);
    for (auto& mine : seen) {
      for (std::size_t card = 0; card < cards; ++card) {
        if (all_see_all || random() % 2 == 0 || (card + 1 == cards && mine.empty()))
          mine.push_back(std::to_string(card));
      }
    }
    const gpu::CardsByRank taken = gpu::divide_cards(seen);
    std::map<std::string, std::size_t> users;
    for (std::size_t rank = 0; rank < seen.size(); ++rank) {
      ASSERT_THAT(taken[rank], AllOf(::testing::Not(IsEmpty()), ::testing::IsSubsetOf(seen[rank])));
      for (const std::string& card : taken[rank]) ++users[card];
      EXPECT_TRUE(!all_see_all || taken[rank].size() <= (cards + seen.size() - 1) / seen.size());
    }
    for (const auto& mine : seen) {
      for (const std::string& card : mine) {
        EXPECT_GE(users[card], 1);
        EXPECT_TRUE(!all_see_all || users[card] <= (seen.size() + cards - 1) / cards);
      }
    }
  }
}

}  // namespace
}  // namespace mixtide::testing
