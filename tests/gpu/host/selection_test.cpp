// Searches of many fits on fake cards.
#include <gmock/gmock.h>

#include <mixtide/selection.hpp>

#include "fake/fake_host.hpp"
#include "rig/rig.hpp"
#include "support/arrays.hpp"
#include "support/scratch.hpp"
#include "support/synthetic.hpp"

namespace mixtide::testing {
namespace {

class SearchOnCards : public ::testing::Test {
 protected:
  /// With a block that is shorter than the data, so that its kernels make every pass.
  static Session open(const gpu::fake::Host& host, std::size_t threads, std::uint64_t gpu_memory = 0) {
    return session_on(
        host.driver(),
        {.memory = 1 << 30, .threads = threads, .device = DeviceChoice::gpu, .gpu_memory = gpu_memory}, 16);
  }

  Selection search(Session& session, const RunOptions& run = {}) const {
    return select(session, input_of(data_.rows), options_, run);
  }

  /// What the largest fit takes of a card.
  std::uint64_t bytes_of_fit() const {
    const gpu::fake::Host host(1);
    Session session = open(host, 1);
    const GpuPlan plan = search(session, {.dry_run = true}).report.gpus.at(0);
    return fixed_bytes(plan) + cache_bytes(plan);
  }

  std::string table(gpu::fake::Host& host, std::size_t threads, std::uint64_t cap, Selection& found) const {
    Session session = open(host, threads, cap);
    search(session, {.dry_run = true});  // The start-up check is not counted.
    host.reset_use();
    found = search(session, {.output = folder_ / "search"});
    EXPECT_EQ(found.failed_fits, 0);
    EXPECT_EQ(host.live_objects(), 0);
    EXPECT_THAT(host.misuses(), ::testing::IsEmpty());
    return read_file(folder_ / "search/trials.csv");
  }

  ScratchFolder folder_;
  Synthetic data_ = make_blobs({.rows = 30, .columns = 2, .components = 2});
  SelectOptions options_{
      .components = {2, 3},
      .bootstrap = 8,
      .fit = {.init = GmmInit::random, .iterations = 2, .tolerance = 0, .relocate = false}};
};

TEST_F(SearchOnCards, ManyFitsLeaveNothingAndEightAtATimeKeepTheCap) {
  options_.bootstrap = 100;
  const std::uint64_t each = bytes_of_fit();
  gpu::fake::Host host(1);
  Selection found;
  table(host, 8, 8 * each, found);
  EXPECT_EQ(found.fits, 200);
  EXPECT_EQ(found.concurrent_fits, 8);
  EXPECT_GT(host.use(0).peak_bytes, each);
  EXPECT_LE(host.use(0).peak_bytes, 8 * each);
}

TEST_F(SearchOnCards, FitsWaitForRoomAndGiveTheSameTableOnAnyCards) {
  const std::uint64_t each = bytes_of_fit();
  Selection found;
  gpu::fake::Host one(1);
  const std::string expected = table(one, 1, 0, found);
  const double score = found.candidates[0].score;

  EXPECT_EQ(table(one, 8, 2 * each, found), expected);
  EXPECT_LT(found.concurrent_fits, 8);
  EXPECT_LE(one.use(0).peak_bytes, 2 * each);

  gpu::fake::Host two(2);
  EXPECT_EQ(table(two, 8, 0, found), expected);
  EXPECT_GT(std::min(two.use(0).launches, two.use(1).launches), 0);

  Session cpu = session_on(nullptr, {.threads = 1, .device = DeviceChoice::cpu}, 16);
  EXPECT_NEAR(search(cpu).candidates[0].score, score, 1e-3 * std::abs(score));
  Session tight = open(one, 8, 1024);
  EXPECT_THAT(error_of([&] { search(tight); }), ::testing::HasSubstr("--gpu-memory"));
}

TEST_F(SearchOnCards, FitsThatSharePassesKeepTheCap) {
  data_ = make_blobs({.rows = 100, .columns = 2, .components = 2});
  options_.bootstrap = 2;
  options_.fit.patience = 1;
  Selection found;
  gpu::fake::Host host(1);
  const std::string expected = table(host, 1, 0, found);
  EXPECT_FALSE(found.shared_passes);
  for (const std::uint64_t cap : {4 * bytes_of_fit(), bytes_of_fit() / 2}) {
    EXPECT_EQ(table(host, 8, cap, found), expected);
    EXPECT_TRUE(found.shared_passes);
    EXPECT_LE(host.use(0).peak_bytes, cap);
  }
}

}  // namespace
}  // namespace mixtide::testing
