// What is combined across threads and ranks: exact sums, smallest keys, random draws and archives.
#include <cmath>
#include <limits>
#include <random>
#include <set>

#include <mixtide/engine/random.hpp>
#include <mixtide/engine/smallest_keys.hpp>
#include <mixtide/limits.hpp>

#include "fixtures.hpp"
#include "support/thread_ranks.hpp"

namespace mixtide::engine {
namespace {

using testing::on_ranks;

/// Terms of both signs within 2^±spread. Every third has few bits, so that it can lie half-way between
/// digits.
std::vector<double> wild_terms(std::mt19937_64& random, std::size_t count, int spread) {
  std::vector<double> terms(count);
  for (double& term : terms) {
    const auto digits = static_cast<std::int64_t>(random()) >> (random() % 3 == 0 ? 61 : 11);
    term = std::ldexp(static_cast<double>(digits), static_cast<int>(random() % (2 * spread + 1)) - spread);
  }
  return terms;
}

ExactSums sum_of(const std::vector<double>& terms) {
  ExactSums sums(1);
  for (const double term : terms) sums.add(0, term);
  return sums;
}

TEST(ExactSums, AnyOrderAndGroupingGiveTheSameState) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<double> terms = wild_terms(random, 1 + random() % 40, std::array{3, 40, 100, 950}[trial % 4]);
    ExactSums plain = sum_of(terms);
    std::shuffle(terms.begin(), terms.end(), random);
    std::vector<ExactSums> groups;
    for (std::size_t count = 1 + random() % 6; count > 0; --count) groups.emplace_back(1);
    for (const double term : terms) groups[random() % groups.size()].add(0, term);
    for (; groups.size() > 1; groups.pop_back()) groups[random() % (groups.size() - 1)].merge(groups.back());
    ASSERT_EQ(to_bytes(groups[0]), to_bytes(plain)) << "trial " << trial;
  }
}

TEST(ExactSums, AnySplitOverRanksAndThreadsGivesTheSameState) {
  constexpr std::size_t size = 70'001;  // More than one message, and not whole stripes.
  std::mt19937_64 random(2);
  std::vector<std::vector<double>> partials(6);
  ExactSums plain(size);
  for (auto& partial : partials) plain.add(0, partial = wild_terms(random, size, 70));
  const Bytes expected = to_bytes(plain);

  for (const int count : {1, 2, 3, 7}) {
    on_ranks({.ranks = count}, [&](Context& context) {
      ExactSums sums(size);
      std::vector<std::jthread> threads;
      for (std::size_t i = context.ranks().rank(); i < partials.size(); i += count) {
        threads.emplace_back([&, i] {
          sums.add(1000, std::span(partials[i]).subspan(1000));
          sums.add(0, std::span(partials[i]).first(1000));
        });
      }
      threads.clear();
      sums.allreduce(context.ranks());
      EXPECT_TRUE(to_bytes(sums) == expected) << count << " ranks";
    });
  }
}

TEST(ExactSums, RoundTheTrueTotalWhenTermsSpan64Bits) {
  std::mt19937_64 random(3);
  for (int trial = 0; trial < 500; ++trial) {
    const int exponent = static_cast<int>(random() % 1800) - 900;
    ExactSums sums(1);
    __int128_t total = 0;
    for (int i = 0; i < 200; ++i) {
      const std::int64_t term = (static_cast<std::int64_t>(random()) >> 11) * (1 << random() % 11);
      total += term;
      sums.add(0, std::ldexp(static_cast<double>(term), exponent));
    }
    ASSERT_EQ(sums[0], std::ldexp(static_cast<double>(total), exponent)) << "trial " << trial;
  }
}

TEST(ExactSums, SingleTermsReadTheSameBeforeAndAfterTheyAreCut) {
  for (const double term : {0.0, -0.0, 0.1, -1e300, 0x1.fffffffffffffp-900, 0x1.fffffffffffffp-960, 5e-324}) {
    ExactSums sums = ExactSums::of_terms({1, term});
    std::array<double, 1> before{};
    sums.read(1, before);
    sums.add(0, 1.0);
    EXPECT_EQ(std::bit_cast<std::uint64_t>(before[0]), std::bit_cast<std::uint64_t>(sums[1])) << term;
  }
}

TEST(ExactSums, AnOutlierCostsOnlyItsOwnSumItsLowestBits) {
  ExactSums sums(2);
  for (int i = 0; i < 1000; ++i) sums.add(0, std::array{0.1, 0.1});
  sums.add(0, 1e30);
  EXPECT_EQ(sums[0], 1e30);
  EXPECT_EQ(sums[1], 100.0);
  sums.add(0, -1e30);
  EXPECT_NEAR(sums[0], 100.0, 1000 * 1e30 * 0x1p-64);
  EXPECT_EQ(sum_of({1e18, 1, -1e18})[0], 1);
}

TEST(ExactSums, HoldTheLargestTermOfEveryBlockAtTheRowLimit) {
  const std::uint64_t blocks = limits::rows / default_block_rows(limits::columns);
  for (const double term :
       {0x1p31, -0x1p31, 0x1p31 - 0.5, 0x1p31 - 1.5, limits::magnitude * limits::magnitude}) {
    ExactSums total(1);
    ExactSums power = sum_of({term});  // The sum of 2^i terms.
    for (std::uint64_t rest = blocks; rest > 0; rest /= 2) {
      if (rest % 2 == 1) total.merge(power);
      ExactSums copy(1);
      copy.merge(power);
      if (rest > 1) power.merge(copy);
    }
    EXPECT_EQ(total[0], term * static_cast<double>(blocks));
  }
}

TEST(ExactSums, CoverTheRangeAndRefuseTheRest) {
  for (const double term : {0.0, 1e-280, -1e-280, 0.5, -0x1p1023}) EXPECT_EQ(sum_of({term})[0], term);
  EXPECT_EQ(sum_of({5e-324})[0], 0);
  for (const double term : {std::nan(""), -HUGE_VAL, std::numeric_limits<double>::max()}) {
    EXPECT_TRUE(has(message_of([&] { sum_of({1, 0x1p1023, term}); }), "not finite or too large"));
  }
}

TEST(ExactSums, TakeDigitsMadeElsewhere) {
  ExactSums sums = sum_of({0x1p40});
  sums.add_digits(0, 0, {3, std::int64_t{1} << 30, 1});
  EXPECT_EQ(sums[0], 0x1p40 + 3.25);
}

TEST(ExactSums, ContinueFromAnArchive) {
  ExactSums first(600);
  first.add(599, 0.1);
  ExactSums second;
  from_bytes(to_bytes(first), second);
  second.add(599, 0.25);
  EXPECT_EQ(second[599], 0.1 + 0.25);

  std::vector<double> two(2);
  std::vector<double> one(1);
  Archive uneven;
  uneven(two, two, one, two);
  EXPECT_TRUE(has(message_of([&] { from_bytes(uneven.take(), second); }), "damaged"));
}

TEST(SmallestKeys, EqualSortingEverythingOnAnyRanks) {
  std::mt19937_64 random(4);
  for (int trial = 0; trial < 40; ++trial) {
    std::vector<SmallestKeys::Entry> offered(random() % 300);
    for (std::size_t row = 0; row < offered.size(); ++row) {
      const double tied = std::array{-0.0, 0.0, 1.0, 1e300}[random() % 4];
      offered[row] = {trial % 2 == 0 ? tied : std::fabs(wild_terms(random, 1, 200)[0]), row, 0.5};
    }
    const std::size_t count = std::array{0, 1, 17, 100, 400}[trial % 5];
    std::vector<SmallestKeys::Entry> expected = offered;
    std::sort(expected.begin(), expected.end());
    expected.resize(std::min(count, expected.size()));
    std::shuffle(offered.begin(), offered.end(), random);

    const int ranks = 1 + trial % 3;
    on_ranks({.ranks = ranks}, [&](Context& context) {
      SmallestKeys keys(count);
      for (std::size_t i = context.ranks().rank(); i < offered.size(); i += ranks) {
        if (offered[i].key <= keys.bound()) keys.offer(offered[i]);
      }
      EXPECT_TRUE(keys.allreduce(context.ranks()) == expected) << "trial " << trial;
    });
  }
}

TEST(Random, IsSplitMix64) {
  // This seed gives the state 0, whose published sequence begins as follows.
  constexpr Random random(-std::uint64_t{0x9e3779b97f4a7c15});
  EXPECT_EQ(random.bits(0), 0xe220a8397b1dcdafU);
  EXPECT_EQ(random.bits(1), 0x6e789e6aa1b965f4U);
  EXPECT_EQ(random.bits(2), 0x06c45d188009454fU);
}

TEST(Random, SeedsAndStreamsShareNoDraws) {
  std::set<std::uint64_t> draws;
  for (std::uint64_t i = 0; i < 10'000; ++i) {
    draws.insert(Random(i % 10).stream(i / 10 % 10).stream(i / 100 % 10).bits(i / 1000));
  }
  EXPECT_EQ(draws.size(), 10'000U);
}

TEST(Random, TwoStreamsFillASquareEvenly) {
  const Random across = Random(0).stream(0);
  const Random down = Random(0).stream(1);
  std::array<double, 100> counts{};
  for (std::uint64_t i = 0; i < 100'000; ++i) {
    ++counts.at(10 * down.below(10, i) + static_cast<std::size_t>(10 * across.uniform(i)));
  }
  double chi_squared = 0;
  for (const double count : counts) chi_squared += (count - 1000) * (count - 1000) / 1000;
  EXPECT_NEAR(chi_squared, 99, 4 * std::sqrt(2 * 99.0));
}

struct Record {
  std::int32_t number = 0;
  std::vector<std::string> words;
  std::vector<std::vector<double>> table;
  void transfer(Archive& archive) { archive(number, words, table); }
  bool operator==(const Record&) const = default;
};

TEST(Archive, RestoresNestedStateAndRefusesEveryTruncation) {
  Record saved{-7, {"", std::string("a\0b", 3)}, {{}, {1.5, -2}}};
  const Bytes bytes = to_bytes(saved);
  Record loaded{1, {"old"}, {}};
  from_bytes(bytes, loaded);
  EXPECT_TRUE(loaded == saved);
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_TRUE(has(message_of([&] { from_bytes(std::span(bytes).first(size), loaded); }), "damaged"));
  }
}

TEST(Archive, RefusesAnAbsurdLengthBeforeAllocating) {
  std::uint64_t length = std::uint64_t{1} << 61;
  std::vector<double> values;
  EXPECT_TRUE(has(message_of([&] { from_bytes(to_bytes(length), values); }), "damaged"));
}

}  // namespace
}  // namespace mixtide::engine
