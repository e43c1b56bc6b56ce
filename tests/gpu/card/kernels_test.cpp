// The kernels and their host on a real card, against the plain float64 loops.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <iostream>

#include <mixtide/engine/host.hpp>

#include "card.hpp"
#include "support/oracle.hpp"
#include "support/synthetic.hpp"
#include "support/thread_ranks.hpp"

namespace mixtide::testing {
namespace {

using gpu::Tier;

Passes on_card(gpu::Options options, const PassSetup& setup, std::size_t threads = 4) {
  options.required = true;
  Passes results;
  on_ranks({.threads = threads, .memory = std::uint64_t{8} << 30}, [&](engine::Context& context) {
    const auto gpus = gpu::Gpus::open(context, gpu::cuda_driver(), options);
    EXPECT_TRUE(gpus->has_nccl() || !options.nccl_alone);
    run_passes(context, *gpus->device(true), setup, results);
  });
  return results;
}

/// The model that the sums of a pass lead to.
GmmModel updated(const std::vector<double>& sums, const GmmModel& before, std::size_t rows) {
  const algorithms::SumLayout layout{before.means.rows, before.means.columns, algorithms::Moments::second};
  GmmModel model = before;
  for (std::size_t k = 0; k < layout.components; ++k) {
    const double count = sums[layout.count(k)];
    model.weights[k] = count / static_cast<double>(rows);
    for (std::size_t d = 0; d < layout.columns && count > 0; ++d) {
      const double shift = sums[layout.first(k, d)] / count;
      model.means(k, d) += shift;
      model.covariances(k, d) = sums[layout.second(k, d)] / count - shift * shift;
    }
  }
  return model;
}

/// The largest difference in units of `absolute + relative |expected|`; infinite for a NaN.
double worst(const std::vector<double>& found, const std::vector<double>& expected, double absolute,
             double relative) {
  double largest = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double error =
        std::fabs(found.at(i) - expected[i]) / (absolute + relative * std::fabs(expected[i]));
    largest = std::isnan(error) ? INFINITY : std::max(largest, error);
  }
  return largest;
}

void expect_like_the_oracle(const Passes& found, const PassSetup& setup) {
  const Matrix& rows = setup.rows;
  const oracle::Pass nearest = oracle::assign(rows, setup.model.means);
  EXPECT_TRUE(found.nearest.assignments == nearest.assignments);
  EXPECT_LT(worst(found.nearest.scores, nearest.scores, 1e-300, 1e-5), 1);
  const algorithms::SumLayout layout{setup.model.means.rows, rows.columns, algorithms::Moments::second};
  std::vector<double> clusters(layout.size(), nearest.score);
  for (std::size_t k = 0; k < layout.components; ++k) {
    clusters[layout.count(k)] = nearest.count[k];
    std::ranges::copy(nearest.first.row(k), &clusters[layout.first(k, 0)]);
    std::ranges::copy(nearest.second.row(k), &clusters[layout.second(k, 0)]);
  }
  EXPECT_LT(worst(found.clusters, clusters, 1e-6, 1e-6), 1);

  Matrix origin(1, rows.columns);
  std::ranges::copy(setup.model.means.row(0), origin.values.begin());
  const oracle::Pass columns = oracle::assign(rows, origin);
  EXPECT_LT(worst({found.columns.begin() + 2, found.columns.end()}, columns.first.values, 1e-8, 1e-10), 1);
  EXPECT_LT(worst({found.columns.end() - std::ssize(origin.values), found.columns.end()},
                  columns.second.values, 1e-8, 1e-10),
            1);

  const bool single = setup.precision == Precision::float32;
  EXPECT_LT(worst(found.scored.scores, oracle::expect(rows, setup.model).scores, single ? 5e-3 : 1e-8, 0), 1);
  EXPECT_LT(oracle::model_error(updated(found.mixture, setup.model, rows.rows),
                                oracle::em_step(rows, setup.model), rows.rows),
            single ? 1e-4 : 1e-8);
  for (std::size_t row = 0; row < rows.rows; row += 97) {
    const std::vector<double> posteriors = oracle::posteriors(rows.row(row), setup.model);
    EXPECT_NEAR(found.scored.posteriors[row * setup.posteriors], std::ranges::max(posteriors), 2e-3);
    for (std::size_t i = row * setup.posteriors; i < (row + 1) * setup.posteriors; ++i) {
      EXPECT_NEAR(found.scored.posteriors[i], posteriors.at(found.scored.components[i]), 2e-3);
    }
  }
}

struct Case {
  const char* name;
  Blobs blobs;
  bool as_float32 = false;
  Precision precision = Precision::float32;
};

// Those called Small also run under compute-sanitizer.
const std::vector<Case> cases{
    {"SmallRagged", {.rows = 4200, .columns = 19, .components = 37, .separation = 0.7}},
    {"SmallTight", {.rows = 1500, .columns = 60, .components = 70, .tight = 5}, true},
    {"SmallWide", {.rows = 700, .columns = 131, .components = 9, .separation = 0.2}},
    {"OneColumn", {.rows = 9001, .columns = 1, .components = 2}, true},
    {"Speech", {.rows = 30011, .columns = 60, .components = 256, .separation = 0.35}, true},
    {"ManyComponents", {.rows = 25000, .columns = 39, .components = 2051, .separation = 0.6}, true},
    {"Offset", {.rows = 10000, .columns = 60, .components = 64, .separation = 0.4, .offset = 1e6}},
    {"Tight", {.rows = 10000, .columns = 64, .components = 33, .tight = 33}},
    {"Widest", {.rows = 777, .columns = 4096, .components = 7, .separation = 0.05}, true},
    {"Double",
     {.rows = 9000, .columns = 23, .components = 50, .separation = 0.5},
     false,
     Precision::float64}};

class CardKernels : public ::testing::TestWithParam<std::tuple<Tier, std::size_t>> {};

TEST_P(CardKernels, MatchThePlainLoops) {
  MIXTIDE_NEEDS_A_CARD();
  const Case& one = cases[std::get<1>(GetParam())];
  Synthetic data = make_blobs(one.blobs);
  for (double& value : data.rows.values) value = one.as_float32 ? static_cast<float>(value) : value;
  const PassSetup setup{
      .rows = data.rows, .model = data.start, .as_float32 = one.as_float32, .precision = one.precision};
  expect_like_the_oracle(on_card({.nccl = "", .highest_tier = std::get<0>(GetParam())}, setup), setup);
}

std::string tier_name(Tier tier) {
  return tier == Tier::plain ? "Plain" : tier == Tier::mma ? "Mma" : "Best";
}

const auto tiers = ::testing::Values(Tier::plain, Tier::mma, Tier::wgmma);

INSTANTIATE_TEST_SUITE_P(Card, CardKernels,
                         ::testing::Combine(tiers, ::testing::Range(std::size_t{0}, cases.size())),
                         [](const auto& one) {
                           return cases[std::get<1>(one.param)].name + tier_name(std::get<0>(one.param));
                         });

class CardBits : public ::testing::TestWithParam<Tier> {};

TEST_P(CardBits, DoNotDependOnMemoryThreadsOrBatches) {
  MIXTIDE_NEEDS_A_CARD();
  const Synthetic data =
      make_blobs({.rows = 400'001, .columns = 60, .components = 300, .separation = 0.35, .tight = 2});
  const PassSetup setup{.rows = data.rows, .model = data.start, .as_float32 = true};
  const Tier tier = GetParam();
  const Passes expected = on_card({.nccl = "", .highest_tier = tier}, setup);
  EXPECT_TRUE(on_card({.nccl = "", .batch_blocks = 1, .highest_tier = tier}, setup, 1) == expected);
  // The rows alone take 92 MiB.
  EXPECT_TRUE(on_card({.memory = 64 << 20, .nccl = "", .highest_tier = tier}, setup, 8) == expected);
  EXPECT_TRUE(on_card({.memory = 80 << 20, .nccl = "", .batch_blocks = 3, .highest_tier = tier}, setup, 3) ==
              expected);
}

INSTANTIATE_TEST_SUITE_P(Card, CardBits, tiers, [](const auto& one) { return tier_name(one.param); });

TEST(CardNccl, FitsItsPlanAndGivesTheSameBitsAsTheHost) {
  const std::uint64_t at_start = engine::resident_bytes();
  MIXTIDE_NEEDS_A_CARD();
  gpu::Options options = gpu::options_from_environment();
  options.nccl_alone = true;
  const auto driver = gpu::cuda_driver();
  for (const bool nccl : {false, true}) {
    const std::string missing = nccl ? error_of([&] { driver->load_nccl(options.nccl); }) : "";
    if (!missing.empty()) GTEST_SKIP() << missing;
    on_ranks({.memory = std::uint64_t{8} << 30}, [&](engine::Context& context) {
      const auto gpus = gpu::Gpus::open(context, driver, nccl ? options : gpu::Options{.nccl = ""});
      const std::uint64_t grown = std::max(engine::resident_bytes(), at_start) - at_start;
      std::cout << "figure: host memory of the driver" << (nccl ? " and NCCL: " : ": ") << (grown >> 20)
                << " MiB\n";
      EXPECT_LE(grown, driver->host_bytes(gpus->plans().size(), nccl));
    });
  }
  const Synthetic data = make_blobs({.rows = 100'000, .columns = 60, .components = 128, .separation = 0.35});
  EXPECT_TRUE(on_card(options, {data.rows, data.start}) == on_card({.nccl = ""}, {data.rows, data.start}));
}

}  // namespace
}  // namespace mixtide::testing
