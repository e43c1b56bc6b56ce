#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "algorithms/harness.hpp"
#include "support/oracle.hpp"
#include "support/synthetic.hpp"

namespace mixtide::testing {
namespace {

constexpr KMeansInit methods[] = {KMeansInit::scalable, KMeansInit::plus_plus, KMeansInit::random};

Matrix seed(const Matrix& rows, KMeansInit method, std::size_t count, std::uint64_t seed) {
  KMeansOptions options{.components = count, .init = method, .iterations = 0, .seed = seed};
  options.relocate = false;
  return train(rows, options).kmeans().centroids;
}

using Chances = std::map<std::vector<double>, double>;

/// The probability of every sequence of `count` centres under k-means++, by enumeration.
void enumerate(const Matrix& rows, const std::vector<double>& chosen, double chance, std::size_t count,
               Chances& chances) {
  if (chosen.size() == count) {
    chances[chosen] += chance;
    return;
  }
  Matrix centres(chosen.size(), 1);
  centres.values = chosen;
  const oracle::Pass pass = chosen.empty() ? oracle::Pass{.scores = std::vector<double>(rows.rows, 1),
                                                          .score = static_cast<double>(rows.rows)}
                                           : oracle::assign(rows, centres);
  for (std::size_t row = 0; row < rows.rows; ++row) {
    std::vector<double> longer = chosen;
    longer.push_back(rows(row, 0));
    if (pass.scores[row] > 0) enumerate(rows, longer, chance * pass.scores[row] / pass.score, count, chances);
  }
}

TEST(Seeding, PlusPlusHasTheTextbookDistribution) {
  const Matrix rows = column_of({0, 1, 2.5, 5, 6});
  Chances chances;
  enumerate(rows, {}, 1, 3, chances);
  constexpr int draws = 6000;
  Chances seen;
  for (int draw = 0; draw < draws; ++draw) seen[seed(rows, KMeansInit::plus_plus, 3, draw).values] += 1;
  double chi_square = 0;
  for (const auto& [centres, chance] : chances) {
    chi_square += std::pow(seen[centres] - draws * chance, 2) / (draws * chance);
  }
  EXPECT_EQ(seen.size(), chances.size());
  EXPECT_LT(chi_square, 110);  // 59 degrees of freedom: exceeded once in 10^4.
}

TEST(Seeding, RandomDrawsDifferentRowsEvenly) {
  const Matrix rows = column_of({0, 1, 2, 3, 4, 5});
  std::vector<int> counts(rows.rows);
  for (int draw = 0; draw < 600; ++draw) {
    const std::vector<double> drawn = seed(rows, KMeansInit::random, 3, draw).values;
    ASSERT_EQ(std::set(drawn.begin(), drawn.end()).size(), 3);
    for (const double value : drawn) ++counts[static_cast<std::size_t>(value)];
  }
  EXPECT_THAT(counts, ::testing::Each(::testing::AllOf(::testing::Gt(250), ::testing::Lt(350))));
}

TEST(Seeding, FindsEverySeparatedCluster) {
  const Synthetic data = make_blobs({.rows = 3000, .components = 40, .separation = 1000});
  for (const KMeansInit method : {KMeansInit::scalable, KMeansInit::plus_plus}) {
    const std::vector<double> found = oracle::assign(seed(data.rows, method, 40, 1), data.truth.means).count;
    EXPECT_THAT(found, ::testing::Each(1));
  }
}

TEST(Seeding, ScalableWeighsItsCandidates) {
  // Unweighted, the two lone rows would pull their centre far from the crowd.
  Matrix rows(2002, 1);
  rows(0, 0) = 1;
  rows(1, 0) = 2;
  for (std::size_t row = 1002; row < rows.rows; ++row) rows(row, 0) = 100;
  for (std::uint64_t draw = 0; draw < 5; ++draw) {
    EXPECT_THAT(seed(rows, KMeansInit::scalable, 2, draw).values,
                ::testing::UnorderedElementsAre(::testing::DoubleNear(3.0 / 1002, 1e-12), 100));
  }
}

TEST(Seeding, TakesEveryRowWhenThereAreJustEnough) {
  const Matrix rows = make_blobs({.rows = 150, .columns = 1}).rows;
  for (const KMeansInit method : methods) {
    EXPECT_TRUE(std::ranges::is_permutation(seed(rows, method, rows.rows, 1).values, rows.values));
  }
}

TEST(Seeding, SurvivesAnOutlier) {
  Synthetic data = make_blobs({.rows = 1000, .separation = 100});
  data.rows(500, 0) = 1e30;
  const Matrix centres = seed(data.rows, KMeansInit::scalable, 9, 0);
  EXPECT_LT(oracle::assign(data.rows, centres).score, 1000 * 6 * 3);
}

TEST(Seeding, SaysHowManyDistinctRowsThereAre) {
  for (const std::size_t distinct : {1, 2}) {
    Matrix rows(100, 2, 0.1);
    for (std::size_t row = 0; row < rows.rows; ++row)
      rows(row, 1) = 0.3 * static_cast<double>(row % distinct);
    for (const KMeansInit method : methods) {
      const Trained trained = train(rows, KMeansOptions{.components = 3, .init = method});
      EXPECT_EQ(trained.score, 0);
      EXPECT_TRUE(trained.converged);
      EXPECT_THAT(trained.warnings, ::testing::HasSubstr("only " + std::to_string(distinct) + " distinct"));
    }
  }
}

}  // namespace
}  // namespace mixtide::testing
