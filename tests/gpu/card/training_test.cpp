// Each way to train, on a real card.
#include <gtest/gtest.h>

#include "card.hpp"
#include "rig/ways.hpp"

namespace mixtide::testing {
namespace {

class CardTraining : public ::testing::TestWithParam<Way> {};

TEST_P(CardTraining, MatchesTheCpuAndHasTheSameBitsInLessMemory) {
  MIXTIDE_NEEDS_A_CARD();
  const WayData data({.rows = 50'001, .columns = 20, .components = 10, .separation = 1.5});
  const auto train = [&](DeviceChoice device, std::size_t threads, std::uint64_t gpu_memory) {
    Session session({.threads = threads, .device = device, .gpu_memory = gpu_memory});
    return train_by(GetParam(), session, data);
  };
  const Outcome found = train(DeviceChoice::gpu, 4, 0);
  // The rows alone take 7.6 MiB.
  EXPECT_TRUE(train(DeviceChoice::gpu, 1, 8 << 20).model == found.model);
  const Outcome expected = train(DeviceChoice::cpu, 4, 0);
  if (GetParam().start == Way::given) {
    EXPECT_LT(distance_between(found, expected), GetParam().precision == Precision::float64 ? 1e-8 : 1e-3);
  } else {
    // The last digits may tip one of seeding's choices.
    EXPECT_NEAR(found.score / expected.score, 1, 0.01);
  }
}

INSTANTIATE_TEST_SUITE_P(Card, CardTraining, ::testing::ValuesIn(all_ways()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace mixtide::testing
