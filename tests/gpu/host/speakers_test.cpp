// Statistics, enrolment and scores on fake cards.
#include <gmock/gmock.h>

#include <sstream>

#include <mixtide/speakers.hpp>

#include "fake/fake_host.hpp"
#include "rig/rig.hpp"
#include "support/arrays.hpp"
#include "support/scratch.hpp"
#include "support/synthetic.hpp"

namespace mixtide::testing {
namespace {

class SpeakersOnCards : public ::testing::TestWithParam<gpu::Tier> {
 protected:
  /// Samples that are empty, shorter than a block of 16 rows, and longer.
  SpeakersOnCards() {
    std::string list = "path,speaker\n";
    auto next = data_.rows.values.begin();
    for (const std::uint64_t rows : {37, 0, 16, 7}) {
      const std::string name = std::to_string(rows) + ".npy";
      write_npy(folder_ / name, {{rows, 5}, {next, next + static_cast<std::ptrdiff_t>(rows * 5)}});
      next += static_cast<std::ptrdiff_t>(rows * 5);
      list += name + (rows % 2 == 0 ? ",even\n" : ",odd\n");
    }
    write_file(folder_ / "list.csv", list);
  }

  /// All statistics, adapted means and scores, one after another.
  std::vector<double> results(Session session, const std::string& device) const {
    const Files files{{folder_ / "list.csv"}};
    const GmmModel& ubm = data_.start;
    EXPECT_EQ(
        speaker::collect_statistics(session, ubm, files, {}, {.output = folder_ / "stats.h5"}).report.device,
        device);
    speaker::enroll(session, ubm, files, {.adaptation = {.iterations = 2}},
                    {.output = folder_ / "speakers.h5"});
    std::vector<double> all = read_hdf5(folder_ / "speakers.h5", "means").values;
    for (const char* name : {"zeroth", "first", "second", "log_likelihood"})
      std::ranges::copy(read_hdf5(folder_ / "stats.h5", name).values, std::back_inserter(all));
    for (const auto method : {speaker::ScoreMethod::linear, speaker::ScoreMethod::llr}) {
      speaker::score(session, ubm, folder_ / "speakers.h5", files, {.rule = {.method = method}},
                     {.output = folder_ / "scores.csv"});
      std::istringstream lines(read_file(folder_ / "scores.csv"));
      for (std::string line; std::getline(lines, line);) {
        if (!line.ends_with("score") && !line.ends_with("nan"))
          all.push_back(std::stod(line.substr(line.rfind(',') + 1)));
      }
    }
    return all;
  }

  ScratchFolder folder_;
  Synthetic data_ = make_blobs({.rows = 60, .columns = 5, .components = 4, .separation = 2});
};

TEST_P(SpeakersOnCards, MatchTheCpuWithTheSameBitsOnAnyCards) {
  const auto on_cards = [&](int cards, std::size_t threads) {
    const gpu::fake::Host host(cards, GetParam());
    std::vector<double> found = results(
        session_on(host.driver(), {.memory = 1 << 30, .threads = threads, .device = DeviceChoice::gpu}, 16),
        "gpu");
    EXPECT_EQ(host.live_objects(), 0);
    EXPECT_THAT(host.misuses(), ::testing::IsEmpty());
    return found;
  };
  const std::vector<double> on_cpu = results(Session({.device = DeviceChoice::cpu}), "cpu");
  const std::vector<double> on_one = on_cards(1, 1);
  ASSERT_EQ(on_one.size(), 2 * 20 + 4 * 45 + 2 * 6);
  for (std::size_t i = 0; i < on_one.size(); ++i)
    EXPECT_NEAR(on_one[i], on_cpu.at(i), 1e-4 * (1 + std::abs(on_cpu[i]))) << i;
  EXPECT_EQ(on_cards(2, 3), on_one);
}

INSTANTIATE_TEST_SUITE_P(Gpu, SpeakersOnCards, ::testing::Values(gpu::Tier::plain, gpu::Tier::mma),
                         [](const auto& one) {
                           return one.param == gpu::Tier::plain ? "Plain" : "TensorCores";
                         });

}  // namespace
}  // namespace mixtide::testing
