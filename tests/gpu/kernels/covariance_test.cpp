#include <algorithm>
#include <set>

#include "forms.hpp"

namespace mixtide::gpu::testing {
namespace {

class Covariances : public KernelTest {
 protected:
  /// Full covariances run the same kernels in every tier.
  static std::vector<Covariance> forms() {
    if (GetParam().tier != Tier::plain) return {Covariance::tied};
    return {Covariance::full, Covariance::tied};
  }

  void expect_steps(const Matrix& rows, const GmmModel& diagonal, std::size_t block_rows) {
    for (const Covariance form : forms()) {
      SCOPED_TRACE(form == Covariance::full ? "full" : "tied");
      expect_e_step(*backend, target_for(rows, diagonal.weights.size(), block_rows), rows,
                    in_form(diagonal, form));
    }
  }

  void expect_steps(const Blobs& blobs, std::size_t block_rows = 330) {
    const auto made = make_blobs(blobs);
    expect_steps(made.rows, made.start, block_rows);
  }
};

TEST_P(Covariances, MatchOnSmallRaggedShapes) {
  expect_steps({.rows = 17, .columns = 1, .components = 1}, 7);
  expect_steps({.rows = 401, .columns = 3, .components = 5});
  expect_steps({.rows = 70, .columns = 9, .components = 67, .separation = 0.5}, 65);
}

// 63 columns fill one patch of a full mixture, and 64 one of a tied mixture.
TEST_P(Covariances, MatchAcrossPatches) {
  if (!GetParam().card && GetParam().tier != Tier::plain) GTEST_SKIP() << "all tiers sum alike";
  for (const std::size_t columns : {63, 64, 137})
    expect_steps({.rows = 40, .columns = columns, .components = 2, .separation = 0.1});
}

TEST_P(Covariances, MatchAtFullSize) {
  if (!GetParam().card) GTEST_SKIP() << "too slow to emulate";
  expect_steps({.rows = 9000, .columns = 60, .components = 130, .separation = 0.35}, 4096);
  expect_steps({.rows = 600, .columns = 1024, .components = 2, .separation = 0.01}, 512);
}

TEST_P(Covariances, MatchOnAFullBlock) {
  if (!GetParam().card && GetParam().tier != Tier::plain) GTEST_SKIP() << "all tiers sum alike";
  expect_steps({.rows = 4096, .columns = 2, .components = 1}, 4096);
}

TEST_P(Covariances, MatchOnOffsetTightAndDistantClusters) {
  expect_steps({.rows = 60, .columns = 5, .components = 3, .offset = 1e6});
  expect_steps({.rows = 60, .columns = 5, .components = 5, .tight = 2, .tightness = 1e4});
  expect_steps({.rows = 60, .columns = 5, .components = 3, .separation = 1e4});
}

TEST_P(Covariances, MatchWithABlockOutOfRange) {
  auto made = make_blobs({.rows = 60, .columns = 4, .components = 3});
  made.rows(40, 2) = 1e12;
  expect_steps(made.rows, made.start, 25);
}

TEST_P(Covariances, SphericalIsDiagonal) {
  const auto made = make_blobs({.rows = 60, .columns = 4, .components = 3});
  expect_e_step(*backend, target_for(made.rows, 3), made.rows, in_form(made.start, Covariance::spherical));
}

TEST_P(Covariances, CarefulAndNearlySingularComponentsGetFloat64) {
  const auto made = make_blobs({.rows = 80, .columns = 3, .components = 4, .separation = 30});
  GmmModel model = in_form(made.start, Covariance::full);
  std::ranges::copy(in_form(made.start, Covariance::full, 0.999).covariances.row(1),
                    model.covariances.row(1).begin());
  Target target = target_for(made.rows, 4);
  target.workload.covariance = Covariance::full;
  const auto program = mixture_sums_program(target, model, Moments::cross, std::vector{0U});
  const engine::ExactSums sums = program->read(run_pass(*backend, target, *program, made.rows).words);
  const Expectation truth(made.rows, model);
  EXPECT_LT(truth.error(sums), 1e-4);
  for (const std::size_t k : {0, 1}) {
    ASSERT_GT(truth.count[k], 1);
    EXPECT_LT(truth.error(sums, k, 1), 1e-11) << k;
  }
}

TEST_P(Covariances, RankPosteriors) {
  constexpr std::size_t wanted = 3;
  const auto made = make_blobs({.rows = 30, .columns = 3, .components = 67, .tight = 2, .tightness = 1e3});
  for (const Covariance form : forms()) {
    GmmModel model = in_form(made.start, form);
    model.weights[5] = 0;
    Target target = target_for(made.rows, 67);
    target.workload.covariance = form;
    target.workload.posteriors = wanted;
    const Result result =
        run_pass(*backend, target, *mixture_scores_program(target, model, wanted), made.rows);
    Expectation truth(made.rows, model);
    for (std::size_t i = 0; i < made.rows.rows; ++i) {
      const auto components = std::span(result.posterior_components).subspan(i * wanted, wanted);
      ASSERT_EQ(components[0], result.assignments[i]);
      ASSERT_EQ(std::set(components.begin(), components.end()).size(), wanted);
      for (std::size_t n = 0; n < wanted; ++n)
        ASSERT_NEAR(result.posteriors[i * wanted + n], truth.posteriors(i, components[n]), 1e-4);
      std::ranges::sort(truth.posteriors.row(i), std::greater{});
      ASSERT_NEAR(result.posteriors[i * wanted + wanted - 1], truth.posteriors(i, wanted - 1), 1e-4);
    }
  }
}

TEST_P(Covariances, BitsDoNotDependOnBatchesOrStoredType) {
  auto made = make_blobs({.rows = 150, .columns = 7, .components = 4, .tight = 1, .tightness = 1e3});
  made.rows(80, 1) = 1e15;
  for (double& value : made.rows.values) value = static_cast<float>(value);
  for (const Covariance form : forms()) {
    Target target = target_for(made.rows, 4, 70);
    target.workload.covariance = form;
    const auto program =
        mixture_sums_program(target, in_form(made.start, form), algorithms::moments_for(form), {});
    EXPECT_EQ(run_pass(*backend, target, *program, made.rows, {1}),
              run_pass(*backend, target, *program, made.rows, {4, engine::ElementType::float32}));
  }
}

MIXTIDE_RUN_EVERYWHERE(Covariances);

}  // namespace
}  // namespace mixtide::gpu::testing
