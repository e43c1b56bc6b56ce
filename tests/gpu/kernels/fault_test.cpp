// Shows that the emulator would expose the faults that are easy to make in a kernel.

#include <bit>
#include <functional>
#include <stdexcept>

#include "device/primitives.hpp"
#include "emulated_backend.hpp"
#include "emulator/machine.hpp"
#include "forms.hpp"
#include "src/split.hpp"

namespace mixtide::gpu::testing {
namespace {

/// Small passes that between them meet every barrier of a tier. Empty if the emulator refused one.
std::vector<Result> run_all(Tier tier, const emulator::Options& options) {
  const auto made = make_blobs({.rows = 70, .columns = 3, .components = 66});
  // The rows nearest to two equal centres are in doubt.
  Matrix centres = made.start.means;
  for (const std::size_t k : {20, 40}) std::ranges::copy(made.rows.row(30), centres.row(k).begin());
  Target target{{3, 70, 66, 66, 66}, tier};
  EmulatedBackend backend(options);
  std::vector<Result> results;
  const auto run = [&](const std::unique_ptr<Program>& program) {
    results.push_back(run_pass(backend, target, *program, made.rows));
  };
  try {
    run(mixture_sums_program(target, made.start, Moments::second, {}));
    run(nearest_program(target, centres));
    if (tier != Tier::plain) return results;
    run(column_program(target, made.rows.row(0)));
    run(cluster_sums_program(target, centres, Moments::count));
    target.workload.posteriors = 2;
    run(mixture_scores_program(target, made.start, 2));
  } catch (const std::logic_error&) {
    results.clear();
  }
  return results;
}

class Faults : public ::testing::TestWithParam<Tier> {};

TEST_P(Faults, TheOrderOfThreadsChangesNothing) {
  const std::vector<Result> forward = run_all(GetParam(), {});
  ASSERT_FALSE(forward.empty());
  EXPECT_TRUE(forward == run_all(GetParam(), {.reversed = true}));
}

TEST_P(Faults, AreCaught) {
  const Tier tier = GetParam();
  std::set<std::string> barriers;
  const std::vector<Result> sound = run_all(tier, {.barriers = &barriers});
  const auto caught = [&](emulator::Options options) {
    if (run_all(tier, options) != sound) return true;
    options.reversed = true;
    return run_all(tier, options) != sound;
  };
  if (tier != Tier::plain) {
    EXPECT_TRUE(caught({.swapped_fragments = true}));
    EXPECT_TRUE(caught({.skipped_copy_waits = true}));
    std::erase_if(barriers, [](const std::string& place) { return !place.starts_with("tensor"); });
  }
  ASSERT_FALSE(barriers.empty());
  for (const std::string& place : barriers) EXPECT_TRUE(caught({.dropped_barrier = place})) << place;
}

INSTANTIATE_TEST_SUITE_P(Gpu, Faults, ::testing::Values(Tier::plain, Tier::mma, Tier::wgmma));

/// The same, for weights and the other covariance types.
std::vector<Result> run_forms(const emulator::Options& options) {
  const auto many = make_blobs({.rows = 70, .columns = 2, .components = 66});
  const auto few = make_blobs({.rows = 70, .columns = 40, .components = 1});
  std::vector<double> weights(70, 1);
  weights[40] = 1000;
  EmulatedBackend backend(options);
  std::vector<Result> results;
  const auto run = [&](const auto& made, Covariance form, std::size_t posteriors) {
    const Target target{{made.rows.columns, 70, 0, 0, 66, posteriors, Precision::float32, form, true}};
    const GmmModel model = in_form(made.start, form);
    const auto program = posteriors > 0
                             ? mixture_scores_program(target, model, posteriors)
                             : mixture_sums_program(target, model, algorithms::moments_for(form), {});
    results.push_back(run_pass(backend, target, *program, made.rows, {.weights = weights}));
  };
  try {
    run(few, Covariance::full, 0);
    run(many, Covariance::full, 2);
    run(many, Covariance::tied, 0);
  } catch (const std::logic_error&) {
    results.clear();
  }
  return results;
}

TEST(GpuFaults, AreCaughtInTheKernelsOfWeightsAndOtherCovariances) {
  std::set<std::string> barriers;
  const std::vector<Result> sound = run_forms({.barriers = &barriers});
  ASSERT_FALSE(sound.empty());
  EXPECT_TRUE(run_forms({.reversed = true}) == sound);
  std::erase_if(barriers, [](const std::string& place) {
    // Without the barrier of cross_moments.hpp, lists that nothing has written would give wild addresses.
    return place.starts_with("plain") || place.starts_with("sums") || place.starts_with("cross");
  });
  EXPECT_EQ(barriers.size(), 7);
  for (const std::string& place : barriers) {
    EXPECT_TRUE(run_forms({.dropped_barrier = place}) != sound ||
                run_forms({.reversed = true, .dropped_barrier = place}) != sound)
        << place;
  }
}

TEST(GpuEmulator, RefusesWhatACardWouldNotRun) {
  using namespace kernels;
  alignas(16) std::byte shared[64];
  const auto run = [&](const std::function<void()>& kernel) {
    emulator::run_grid({1, 64, shared, kernel}, {});
  };
  std::uint32_t words[4];
  EXPECT_THROW(run([] { thread_index() < 40 ? barrier() : void(); }), std::logic_error);
  EXPECT_THROW(run([] { static_cast<void>(thread_index() != 3 && ballot(true)); }), std::logic_error);
  EXPECT_THROW(run([&] { load_matrices<false>(words, shared + 8); }), std::logic_error);
  EXPECT_THROW(run([&] { load_matrices<false>(words, shared + 64); }), std::logic_error);
  EXPECT_NO_THROW(run([&] { load_matrices<false>(words, shared + 48); }));
}

TEST(GpuHalves, TheHostRoundsAsTheKernelsDo) {
  for (std::uint32_t bits = 0; bits < 0x7bff; ++bits) {
    const float below = kernels::unpack_half(bits, 0);
    const float gap = kernels::unpack_half(bits + 1, 0) - below;
    for (const float value : {below, below + gap / 4, -(below + gap / 2), below + gap * 3 / 4}) {
      const Half half(value);
      ASSERT_EQ(half.bits, kernels::pack_halves(value, 0)) << value;
      ASSERT_EQ(half.value, kernels::unpack_half(half.bits, 0));
      ASSERT_LE(std::fabs(half.value - value), gap / 2);
    }
  }
}

}  // namespace
}  // namespace mixtide::gpu::testing
