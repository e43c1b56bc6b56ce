#include <algorithm>
#include <cmath>

#include "forms.hpp"

namespace mixtide::gpu::testing {
namespace {

class Weights : public KernelTest {
 protected:
  static Target weighted_target(const Matrix& rows, std::size_t components, std::size_t block_rows) {
    Target target = target_for(rows, components, block_rows);
    target.workload.weighted = true;
    return target;
  }

  /// Only diagonal mixtures have moments from tensor cores.
  static std::vector<Covariance> forms() {
    if (GetParam().tier != Tier::plain) return {Covariance::diagonal};
    return {Covariance::diagonal, Covariance::full, Covariance::tied};
  }

  void expect_steps(const Matrix& rows, const GmmModel& diagonal, std::span<const double> weights,
                    std::size_t block_rows, double least) {
    for (const Covariance form : forms()) {
      SCOPED_TRACE(static_cast<int>(form));
      expect_e_step(*backend, target_for(rows, diagonal.weights.size(), block_rows), rows,
                    in_form(diagonal, form), weights, least);
    }
  }
};

/// 0, 1, 2 and 3 in no order.
std::vector<double> small_weights(std::size_t count) {
  std::vector<double> weights(count);
  for (std::size_t i = 0; i < count; ++i) weights[i] = static_cast<double>((i * i + i / 3) % 4);
  return weights;
}

TEST_P(Weights, SmallOnesEqualRepeatedRows) {
  auto made = make_blobs({.rows = 90, .columns = 5, .components = 30});
  const std::vector<double> weights = small_weights(90);
  made.rows(0, 1) = 1e3;  // Of weight 0.
  Matrix repeated(0, 5);
  for (std::size_t i = 0; i < 90; ++i) {
    for (int copy = 0; copy < weights[i]; ++copy, ++repeated.rows)
      repeated.values.insert(repeated.values.end(), made.rows.row(i).begin(), made.rows.row(i).end());
  }
  const Target target = weighted_target(made.rows, 30, 40);
  const auto expect_sums = [&](const Program& program, const oracle::Pass& truth, double tolerance) {
    const Result result = run_pass(*backend, target, program, made.rows, {.weights = weights});
    const oracle::Pass sums = sums_of(program, result);
    EXPECT_LT(worst_difference(sums.count, truth.count), tolerance);
    EXPECT_LT(worst_difference(sums.first.values, truth.first.values), tolerance);
    EXPECT_LT(worst_difference(sums.second.values, truth.second.values), tolerance);
    return result;
  };
  const Matrix origin = sample_of(repeated, 1);
  const auto columns = column_program(target, origin.values);
  EXPECT_LT(
      columns->read_extremes(expect_sums(*columns, oracle::assign(repeated, origin), 1e-11).words).maximum[1],
      10);
  const auto clusters = cluster_sums_program(target, made.start.means, Moments::second);
  const oracle::Pass nearest = oracle::assign(repeated, made.start.means);
  EXPECT_NEAR(clusters->read(expect_sums(*clusters, nearest, 1e-11).words)[0], nearest.score, 1e-10);
  expect_sums(*mixture_sums_program(target, made.start, Moments::second, {}),
              oracle::expect(repeated, made.start), in_float64() ? 1e-10 : 1e-4);
}

TEST_P(Weights, MayHaveAnyScaleOrBeZeroInAWholeBlock) {
  const auto made = make_blobs({.rows = 80, .columns = 4, .components = 3});
  for (const double scale : {1e-50, 0.3, 1e49}) {
    std::vector<double> weights = small_weights(80);
    for (double& weight : weights) weight *= scale;
    std::fill_n(weights.begin() + 30, 30, 0);
    expect_steps(made.rows, made.start, weights, 30, scale);
  }
}

// The steps reach each grade, then float32, then float64.
TEST_P(Weights, LightComponentsAreAsExactAsHeavyOnes) {
  auto made = make_blobs({.rows = 80, .columns = 3, .components = 4, .separation = 0});
  for (std::size_t i = 0; i < 80; ++i) made.rows(i, i % 4 / 2) += i % 2 == 0 ? 11 : -11;
  for (std::size_t k = 0; k < 4; ++k) made.start.means(k, k / 2) += k % 2 == 0 ? 11 : -11;
  for (const int step : {9, 13, 50}) {
    SCOPED_TRACE(step);
    std::vector<double> weights(80);
    for (int i = 0; i < 80; ++i) weights[i] = std::ldexp(1 + i / 80.0, -step * (i % 4));
    // Heavy rows must not outweigh a light component's own, even at a posterior that is dropped.
    if (step == 50) std::ranges::fill(made.start.covariances.values, 0.2);
    expect_steps(made.rows, made.start, weights, 70, std::ldexp(1, -3 * step));
  }
}

TEST_P(Weights, MatchAtFullSize) {
  if (!GetParam().card) GTEST_SKIP() << "too slow to emulate";
  const auto made = make_blobs({.rows = 9000, .columns = 60, .components = 130, .separation = 0.35});
  std::vector<double> weights(9000);
  for (int i = 0; i < 9000; ++i) weights[i] = std::ldexp(1 + i / 9000.0, -(i * i % 29));
  expect_steps(made.rows, made.start, weights, 4096, 1);
}

TEST_P(Weights, OnesChangeNoBitAndBatchesNeither) {
  const auto made = make_blobs({.rows = 100, .columns = 4, .components = 4, .tight = 1, .tightness = 30});
  std::vector<double> uneven(100);
  for (int i = 0; i < 100; ++i) uneven[i] = std::ldexp(1 + i / 100.0, -(i % (i / 2 + 1)));
  for (const Covariance form : forms()) {
    const auto words = [&](std::size_t batch_blocks, std::span<const double> weights) {
      Target target = target_for(made.rows, 4, 40);
      target.workload.covariance = form;
      target.workload.weighted = !weights.empty();
      const auto program =
          mixture_sums_program(target, in_form(made.start, form), algorithms::moments_for(form), {});
      return run_pass(*backend, target, *program, made.rows,
                      {.batch_blocks = batch_blocks, .weights = weights})
          .words;
    };
    EXPECT_EQ(words(3, std::vector(100, 1.0)), words(3, {}));
    EXPECT_EQ(words(1, uneven), words(3, uneven));
  }
}

MIXTIDE_RUN_EVERYWHERE(Weights);

}  // namespace
}  // namespace mixtide::gpu::testing
