#include <algorithm>
#include <cmath>
#include <random>

#include <mixtide/error.hpp>

#include "checks.hpp"

namespace mixtide::gpu::testing {
namespace {

class Sums : public KernelTest {};

/// Values of either sign, over a range that widens with the column.
Matrix wild_rows(std::size_t count, std::uint64_t seed) {
  std::mt19937_64 generator(seed);
  std::normal_distribution<double> normal;
  Matrix rows(count, 20);
  for (std::size_t i = 0; i < rows.values.size(); ++i) {
    const double power = normal(generator) * static_cast<double>(i % 20 * 8);
    rows.values[i] = std::ldexp(normal(generator), static_cast<int>(std::clamp(power, -500.0, 300.0)));
  }
  return rows;
}

TEST_P(Sums, ColumnStatisticsMatch) {
  const Matrix rows = make_blobs({.rows = 700, .columns = 35, .offset = -3}).rows;
  const Matrix origin = sample_of(rows, 1);
  const Target target = target_for(rows, 0);
  const auto program = column_program(target, origin.values);
  const Result result = run_pass(*backend, target, *program, rows);
  const oracle::Pass sums = sums_of(*program, result);
  const oracle::Pass truth = oracle::assign(rows, origin);
  EXPECT_EQ(sums.count, truth.count);
  EXPECT_LT(worst_difference(sums.first.values, truth.first.values), 1e-9);
  EXPECT_LT(worst_difference(sums.second.values, truth.second.values), 1e-9);

  Extremes expected{origin.values, origin.values};
  for (std::size_t i = 0; i < rows.values.size(); ++i) {
    expected.minimum[i % 35] = std::min(expected.minimum[i % 35], rows.values[i]);
    expected.maximum[i % 35] = std::max(expected.maximum[i % 35], rows.values[i]);
  }
  EXPECT_EQ(program->read_extremes(result.words).minimum, expected.minimum);
  EXPECT_EQ(program->read_extremes(result.words).maximum, expected.maximum);
  EXPECT_EQ(program->read_extremes(std::vector<std::int64_t>(result.words.size())).minimum[0], HUGE_VAL);
}

TEST_P(Sums, HaveTheBitsOfTheEnginesExactSums) {
  const Matrix rows = wild_rows(50, 1);
  const Target target = target_for(rows, 0, 1);
  const auto program = column_program(target, std::vector<double>(20));
  const engine::ExactSums found = program->read(run_pass(*backend, target, *program, rows, {11}).words);
  engine::ExactSums expected(20);
  for (std::size_t i = 0; i < rows.rows; ++i) expected.add(0, rows.row(i));
  for (std::size_t d = 0; d < 20; ++d) EXPECT_EQ(found[program->sums().first(0, d)], expected[d]) << d;
}

TEST_P(Sums, AlignedAccumulatorsAddUpToOne) {
  const std::vector<Matrix> parts{wild_rows(6, 1), wild_rows(6, 2)};
  Matrix rows(12, 20);
  std::ranges::copy(parts[1].values, std::ranges::copy(parts[0].values, rows.values.begin()).out);
  const Target target = target_for(rows, 0, 2);
  const auto program = column_program(target, std::vector<double>(20));
  const AccumulatorLayout layout = program->accumulator();
  const std::vector<std::int64_t> whole = run_pass(*backend, target, *program, rows).words;

  std::vector<std::int64_t> reduced(whole.size());
  for (const Matrix& part : parts) {
    std::vector<std::int64_t> words = run_pass(*backend, target, *program, part).words;
    words.insert(words.end(), whole.data(), whole.data() + layout.peaks);
    const auto memory = upload<std::int64_t>(*backend, words);
    program->align(*backend, memory.get());
    backend->copy(words.data(), memory.get(), layout.bytes());
    for (std::size_t i = 0; i < reduced.size(); ++i)
      reduced[i] = words[i] + (i < layout.peaks ? 0 : reduced[i]);
  }
  EXPECT_EQ(reduced, whole);
}

TEST_P(Sums, ATermThatIsNotFiniteIsAnError) {
  const Matrix rows(3, 2, 1e200);
  const Target target = target_for(rows, 0, 1);
  const auto program = column_program(target, std::vector<double>(2));
  EXPECT_THROW(program->read(run_pass(*backend, target, *program, rows).words), Error);
}

INSTANTIATE_TEST_SUITE_P(Gpu, Sums, ::testing::Values(Place{false}, Place{true}),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace mixtide::gpu::testing
