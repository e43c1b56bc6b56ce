#include <cstdio>
#include <cstdlib>

#include <mixtide/engine/host.hpp>

#include "card.hpp"
#include "support/synthetic.hpp"

namespace mixtide::testing {
namespace {

/// A card's free memory also tells of other processes, so this needs the card to itself.
TEST(CardMemory, IsTheSameAfter5000Fits) {
  MIXTIDE_NEEDS_A_CARD();
  if (std::getenv("MIXTIDE_CARD_IS_FREE") == nullptr) {
    GTEST_SKIP() << "set MIXTIDE_CARD_IS_FREE=1 if nothing else uses the card";
  }
  const auto driver = gpu::cuda_driver();
  std::vector<Synthetic> problems;
  for (std::size_t i = 0; i < 7; ++i) {
    problems.push_back(
        make_blobs({.rows = 300 + 211 * i, .columns = 3 + 2 * i, .components = 2 + i, .seed = i}));
  }
  const auto fit = [&](std::size_t count) {
    Session session({.threads = 2, .device = DeviceChoice::gpu});
    for (std::size_t i = 0; i < count; ++i) {
      const Synthetic& data = problems[i % problems.size()];
      const std::size_t iterations =
          i % 2 == 0
              ? session.train_gmm(input_of(data.rows), {.init = data.start, .iterations = 1}).iterations
              : session.train_kmeans(input_of(data.rows), {.init = data.start.means, .iterations = 1})
                    .iterations;
      ASSERT_EQ(iterations, 1);
    }
  };
  fit(100);
  const std::uint64_t free_before = driver->free_bytes(0);
  const std::uint64_t resident_before = engine::resident_bytes();
  for (int session = 0; session < 10; ++session) fit(500);
  const auto on_card = static_cast<long long>(free_before - driver->free_bytes(0));
  const auto on_host = static_cast<long long>(engine::resident_bytes() - resident_before);
  std::printf("figure: growth over 5,000 fits: %lld bytes on the card, %lld on the host\n", on_card, on_host);
  EXPECT_LE(on_card, 0);
  EXPECT_LT(on_host, 4 << 20);
}

}  // namespace
}  // namespace mixtide::testing
