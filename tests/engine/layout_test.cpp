// Where rows lie: the catalog, blocks and their shares.
#include <random>

#include <mixtide/limits.hpp>

#include "fixtures.hpp"

namespace mixtide::engine {
namespace {

/// Up to 12 entries, many without rows or samples, and the rows of each sample counted one by one.
struct RandomCatalog {
  explicit RandomCatalog(std::mt19937_64& random) {
    std::uint64_t row = 0;
    for (std::size_t entries = random() % 13; entries > 0; --entries) {
      const std::uint64_t length = random() % 3 == 0 ? 0 : random() % 30;
      const std::uint64_t count = random() % 2 == 0 ? 1 : random() % 4;
      catalog.add(length, count);
      for (std::uint64_t i = 0; i < count; ++i, row += length) samples.push_back({row, row + length});
    }
  }

  std::vector<Range> blocks(Cut cut, std::size_t block_rows) const {
    std::vector<Range> pieces;
    for (const Range whole : cut == Cut::within_samples ? samples : std::vector{Range{0, catalog.rows()}}) {
      for (std::uint64_t row = whole.first; row < whole.end; row += block_rows) {
        pieces.push_back({row, std::min(row + block_rows, whole.end)});
      }
    }
    return pieces;
  }

  Catalog catalog{2, ElementType::float32};
  std::vector<Range> samples;
};

TEST(Catalog, FindsEverySampleAndRowAmongEmptyOnes) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const auto [catalog, samples] = RandomCatalog(random);
    ASSERT_EQ(catalog.samples(), samples.size());
    for (std::size_t sample = 0; sample < samples.size(); ++sample) {
      ASSERT_TRUE(catalog.sample_rows(sample) == samples[sample]);
      for (std::uint64_t row = samples[sample].first; row < samples[sample].end; ++row) {
        ASSERT_EQ(catalog.sample_of_row(row), sample);
        ASSERT_EQ(catalog.entry_of_row(row), catalog.entry_of_sample(sample));
      }
    }
  }
}

TEST(Catalog, EnforcesTheLimits) {
  EXPECT_TRUE(has(message_of([] { Catalog(limits::columns + 1, ElementType::float32); }), "limit is 16384"));
  EXPECT_TRUE(has(message_of([] { Catalog(0, ElementType::float32).add(1); }), "no columns"));
  Catalog catalog(limits::columns, ElementType::float32);
  EXPECT_TRUE(has(message_of([&] { catalog.add(std::uint64_t{1} << 63, 2); }), "1000000000000 rows"));
  catalog.add(limits::rows / (limits::samples / 2), limits::samples / 2);
  EXPECT_TRUE(has(message_of([&] { catalog.add(1); }), "1000000000000 rows"));
  catalog.add(0, limits::samples / 2);
  EXPECT_TRUE(has(message_of([&] { catalog.add(0); }), "1000000000 samples"));
}

TEST(BlockLayout, BlockRowsFollowFromTheWidth) {
  // A change here changes the last bits of every model.
  EXPECT_EQ(default_block_rows(1), 4096U);
  EXPECT_EQ(default_block_rows(128), 4096U);
  EXPECT_EQ(default_block_rows(129), 2048U);
  EXPECT_EQ(default_block_rows(limits::columns), 256U);
}

TEST(BlockLayout, MatchesCuttingRowByRow) {
  std::mt19937_64 random(2);
  for (int trial = 0; trial < 600; ++trial) {
    const RandomCatalog data(random);
    const Cut cut = trial % 2 == 0 ? Cut::across_samples : Cut::within_samples;
    const BlockLayout layout(data.catalog, cut, 1 + random() % 12);
    const std::vector<Range> blocks = data.blocks(cut, layout.block_rows());
    ASSERT_EQ(layout.blocks(), blocks.size());
    for (std::size_t block = 0; block < blocks.size(); ++block) {
      ASSERT_TRUE(layout.rows_of(block) == blocks[block]);
      ASSERT_EQ(layout.block_of(blocks[block].first), block);
      ASSERT_EQ(layout.block_of(blocks[block].end - 1), block);
    }
  }
}

TEST(BlockLayout, SharesCoverAllBlocksEvenlyAndKeepSamplesWhole) {
  std::mt19937_64 random(3);
  for (int trial = 0; trial < 600; ++trial) {
    const RandomCatalog data(random);
    const bool within = trial % 2 == 0;
    const BlockLayout layout(data.catalog, within ? Cut::within_samples : Cut::across_samples, 8);
    const int ranks = 1 + static_cast<int>(random() % 20);
    std::uint64_t next = 0;
    for (int rank = 0; rank < ranks; ++rank) {
      const Range share = layout.share(rank, ranks);
      ASSERT_EQ(share.first, std::exchange(next, share.end));
      ASSERT_LE(share.first, share.end);
      if (share.size() == 0) continue;
      const Range rows{layout.rows_of(share.first).first, layout.rows_of(share.end - 1).end};
      ASSERT_LE(rows.size(), data.catalog.rows() / ranks + (within ? 29 : 8));
      ASSERT_TRUE(!within || data.samples[data.catalog.sample_of_row(rows.first)].first == rows.first);
    }
    ASSERT_EQ(next, layout.blocks());
  }
}

TEST(BlockLayout, CountsPast32Bits) {
  Catalog catalog(60, ElementType::float64);
  catalog.add(5'000'000'000);
  catalog.add(1'000, 995'000'000);
  EXPECT_EQ(catalog.rows(), limits::rows);
  EXPECT_EQ(catalog.sample_of_row(limits::rows - 1), 995'000'000U);
  EXPECT_LT(catalog.bytes(), 100U);

  const BlockLayout across(catalog, Cut::across_samples, 100);
  EXPECT_TRUE(across.share(99'999, 100'000) == (Range{9'999'900'000, 10'000'000'000}));
  const BlockLayout within(catalog, Cut::within_samples, 200);
  EXPECT_EQ(within.blocks(), 5'000'000'000U);
  EXPECT_TRUE(within.rows_of(4'999'999'999) == (Range{limits::rows - 200, limits::rows}));
}

TEST(BlockSet, MatchesAnArrayOfFlags) {
  std::mt19937_64 random(4);
  for (int trial = 0; trial < 300; ++trial) {
    BlockSet set;
    std::array<bool, 64> flags{};
    for (int step = 0; step < 30; ++step) {
      const std::uint64_t first = random() % 58;
      const Range added{first, first + random() % 6};
      set.insert(added);
      std::fill(&flags[added.first], &flags[added.end], true);

      const Range asked{random() % 32, 31 + random() % 32};
      Range gap{asked.first, asked.first};
      while (gap.first < asked.end && flags[gap.first]) gap.end = ++gap.first;
      while (gap.end < asked.end && !flags[gap.end]) ++gap.end;
      ASSERT_TRUE(set.first_gap(asked) == gap);
      const auto touch = [](Range left, Range right) { return left.end >= right.first; };
      ASSERT_TRUE(std::ranges::adjacent_find(set.ranges(), touch) == set.ranges().end());
    }
  }
}

}  // namespace
}  // namespace mixtide::engine
