#include <random>
#include <set>

#include "balancer.hpp"
#include "block_cache.hpp"
#include "fixtures.hpp"
#include "scheduler.hpp"
#include "support/thread_ranks.hpp"

namespace mixtide::engine {
namespace {

using namespace std::chrono_literals;
using testing::on_ranks;

/// Who did which block, over all ranks.
struct Ledger {
  explicit Ledger(std::size_t blocks) : times(blocks), rank(blocks) {}
  void enter(const Context& context, const Dataset& data, const Block& block) {
    ++times[block.index];
    rank[block.index] = context.ranks().rank();
    moved += data.my_blocks().contains(block.index) ? 0 : 1;
    EXPECT_EQ(*static_cast<const double*>(block.data), FormulaSource::value(block.first_row, 0));
  }
  std::vector<std::atomic<int>> times;
  std::vector<std::atomic<int>> rank;
  std::atomic<int> moved = 0;
};

TEST(Scheduling, EveryBlockIsDoneOnceUnderStealingPausesAndErrors) {
  std::mt19937_64 random(3);
  int moved = 0;
  int pauses = 0;
  int failures = 0;
  for (int trial = 0; trial < 16; ++trial) {
    const std::uint64_t blocks = 40 + random() % 60;
    const FormulaSource source({blocks * 10 - random() % 10});
    BlockSet saved;
    for (int holes = trial % 4 * 6; holes > 0; --holes) {
      const std::uint64_t first = random() % (blocks - 2);
      saved.insert({first, first + 1 + random() % 2});
    }
    while (saved.first_gap({0, blocks}).size() > 0) {
      const BlockSet before = saved;
      const int ranks = static_cast<int>(2 + random() % 4);
      const int slow = static_cast<int>(random() % ranks);
      const std::uint64_t pause_after = 10 + random() % blocks;
      const std::uint64_t bad_block = random() % (4 * blocks);
      const DatasetOptions options{.batch_blocks = 1 + random() % 3, .block_rows = 10};
      Ledger ledger(blocks);
      std::atomic<std::uint64_t> begun = 0;
      const std::string error = message_of([&] {
        on_ranks({ranks, 1 + random() % 3}, [&](Context& context) {
          Dataset data(context, source, options);
          BlockSet mine = before;
          const Pass pass{.finished = &mine, .pause = [&] { return begun > pause_after; }};
          for_each_block(context, data, pass, [&](std::size_t, const Block& block) {
            if (block.index == bad_block) throw Error("bad block");
            ++begun;
            ledger.enter(context, data, block);
            std::this_thread::sleep_for(context.ranks().rank() == slow ? 30ms : 4ms);
          });
          if (context.ranks().rank() == slow) saved = mine;
        });
      });
      const bool failed = error == "bad block";
      ASSERT_TRUE(failed || error == "nothing was thrown") << error;
      for (std::uint64_t block = 0; block < blocks; ++block) {
        const auto in = [&](const BlockSet& set) {
          return set.first_gap({block, block + 1}).size() == 0 ? 1 : 0;
        };
        if (failed) {
          ASSERT_LE(ledger.times[block], 1 - in(before)) << "trial " << trial << ", block " << block;
        } else {
          ASSERT_EQ(ledger.times[block], in(saved)-in(before)) << "trial " << trial << ", block " << block;
        }
      }
      moved += ledger.moved;
      failures += failed ? 1 : 0;
      pauses += !failed && saved.first_gap({0, blocks}).size() > 0 ? 1 : 0;
    }
  }
  EXPECT_GT(moved, 0);
  EXPECT_GT(pauses, 0);
  EXPECT_GT(failures, 0);
}

TEST(Scheduling, SamplesMoveWhole) {
  FormulaSource source({});
  source.shape.add(27, 40);
  Ledger ledger(120);
  on_ranks({.ranks = 4}, [&](Context& context) {
    Dataset data(context, source, {.cut = Cut::within_samples, .block_rows = 10});
    for_each_block(context, data, {"samples"}, [&](std::size_t, const Block& block) {
      ledger.enter(context, data, block);
      EXPECT_TRUE(block.index != 31 || eventually([&] { return ledger.times[59] > 0; }));
    });
  });
  EXPECT_NE(ledger.rank[59], 1);
  for (std::size_t block = 0; block < 120; ++block) {
    EXPECT_EQ(ledger.times[block], 1);
    EXPECT_EQ(ledger.rank[block], ledger.rank[block / 3 * 3]);
  }
}

TEST(Scheduling, RowsLocalToARankStayThere) {
  Ledger ledger(40);
  on_ranks({.ranks = 2}, [&](Context& context) {
    FormulaSource source({200, 200});
    source.local = context.ranks().is_root() ? Range{0, 200} : Range{200, 400};
    Dataset data(context, source, {.block_rows = 10});
    for_each_block(context, data, {"local"}, [&](std::size_t, const Block& block) {
      ledger.enter(context, data, block);
      if (block.index == 0) std::this_thread::sleep_for(300ms);
    });
  });
  EXPECT_EQ(ledger.moved, 0);
}

TEST(Scheduling, RangesFollowSpeedUnlessAKernelKeepsItsBlocks) {
  struct Keeper : ColumnSums {
    bool keeps_blocks() const override { return keeps; }
    bool keeps = false;
  };
  const FormulaSource source({400});
  on_ranks({.ranks = 2}, [&](Context& context) {
    Dataset data(context, source, {.block_rows = 10});
    const bool root = context.ranks().is_root();
    const auto pass = [&](bool keeps) {
      Keeper kernel;
      kernel.keeps = keeps;
      kernel.before = [&](const Block&) { std::this_thread::sleep_for(root ? 100ms : 8ms); };
      EXPECT_EQ(values_of(reduce_blocks(context, data, {"uneven"}, kernel)), expected_sums(400, 10));
    };
    for (int round = 0; round < 2; ++round) pass(root);
    EXPECT_EQ(data.my_blocks().size(), 20U);
    for (int round = 0; round < 3; ++round) pass(false);
    EXPECT_TRUE(root ? data.my_blocks().size() < 20 : data.my_blocks().size() > 20);
    EXPECT_EQ(data.cacheable_blocks(), data.my_blocks().size());
    const std::vector<double> rows = data.gather_rows(context, std::array<std::uint64_t, 2>{199, 0});
    EXPECT_EQ(rows[0], FormulaSource::value(199, 0));
    EXPECT_EQ(rows[5], FormulaSource::value(0, 2));
  });
}

TEST(Balancer, MovesRangesForALastingDifferenceOnly) {
  const FormulaSource source({1300});
  const BlockLayout layout(source.shape, Cut::across_samples, 10);
  Balancer balancer(layout, 4);
  const auto learn = [&](std::array<std::int64_t, 4> rows, std::int64_t microseconds = 1'000'000) {
    std::vector<Balancer::Work> work;
    for (const std::int64_t count : rows) work.push_back({count, microseconds});
    return balancer.learn(work);
  };
  std::mt19937_64 random(4);
  const auto noisy = [&] { return static_cast<std::int64_t>(310 + random() % 30); };
  for (int pass = 0; pass < 200; ++pass) ASSERT_FALSE(learn({noisy(), noisy(), noisy(), noisy()}));
  EXPECT_FALSE(learn({400, 100, 400, 400}));
  EXPECT_FALSE(learn({325, 325, 325, 325}));
  for (int pass = 0; pass < 20; ++pass) EXPECT_FALSE(learn({4, 1, 4, 4}, 10'000));
  EXPECT_FALSE(learn({400, 100, 400, 400}));
  EXPECT_TRUE(learn({400, 100, 400, 400}));
  EXPECT_EQ(balancer.share(0), (Range{0, 40}));
  EXPECT_EQ(balancer.share(1), (Range{40, 50}));
  EXPECT_EQ(balancer.share(3), (Range{90, 130}));
  for (int pass = 0; pass < 4; ++pass) EXPECT_FALSE(learn({400, 100, 400, 400}));
}

TEST(BlockCache, KeepsWhatItCanOfANewRangeWithinTheBudget) {
  Budget budget(10 * Pages::footprint(100));
  BlockCache cache(budget, {20, 26}, 100);
  const auto fill = [&] {
    for (std::uint64_t block = 0; block < 60; ++block) cache.keep(block, std::make_shared<Pages>(100));
  };
  fill();
  cache.move_to({5, 40});
  EXPECT_EQ(cache.size(), 6U);
  fill();
  EXPECT_EQ(cache.size(), 10U);
  const std::shared_ptr<Pages> later = cache.find(25);
  cache.move_to({24, 27});
  EXPECT_EQ(cache.size(), 3U);
  EXPECT_EQ(cache.find(25), later);
  EXPECT_EQ(budget.holdings().at(0).bytes, 3 * Pages::footprint(100));
}

TEST(Scheduling, ARankHasFewPartnersAndIsAskedByAsFew) {
  for (const int ranks : {1, 2, 3, 4, 5, 64, 1000}) {
    std::vector<std::size_t> asked(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      const std::vector<int> partners = partners_of(rank, ranks);
      const std::set<int> distinct(partners.begin(), partners.end());
      EXPECT_TRUE(distinct.size() == partners.size() && !distinct.contains(rank));
      for (const int partner : partners) ++asked[partner];
    }
    const std::size_t expected = ranks <= 5 ? std::min(ranks - 1, 3) : (ranks == 64 ? 7 : 11);
    EXPECT_EQ(std::ranges::count(asked, expected), ranks);
  }
}

}  // namespace
}  // namespace mixtide::engine
