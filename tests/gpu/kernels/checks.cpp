#include "checks.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <set>

#include "emulated_backend.hpp"
#include "support/arrays.hpp"
#include "support/scratch.hpp"

namespace mixtide::gpu::testing {

std::ostream& operator<<(std::ostream& out, const Place& place) {
  const std::array tiers{"plain", "mma", "wgmma"};
  return out << (place.card ? "card_" : "emulated_")
             << (place.precision == Precision::float64 ? "float64" : tiers.at(static_cast<int>(place.tier)));
}

std::vector<Place> all_places() {
  std::vector<Place> places;
  for (const bool card : {false, true}) {
    for (const Tier tier : {Tier::plain, Tier::mma, Tier::wgmma}) places.push_back({card, tier});
    places.push_back({card, Tier::plain, Precision::float64});
  }
  return places;
}

void KernelTest::SetUp() {
  if (GetParam().card && card_tier() < GetParam().tier) GTEST_SKIP() << "no card of this tier";
  backend = GetParam().card ? make_card_backend() : std::make_unique<EmulatedBackend>();
}

Target KernelTest::target_for(const Matrix& rows, std::size_t components, std::size_t block_rows) {
  return {{rows.columns, block_rows, components, components, components, 0, GetParam().precision},
          GetParam().tier};
}

oracle::Pass sums_of(const Program& program, const Result& result) {
  const algorithms::SumLayout layout = program.sums();
  const engine::ExactSums sums = program.read(result.words);
  const Matrix blank(layout.components, layout.columns);
  oracle::Pass pass{result.assignments, result.scores, sums[layout.score], {}, blank, blank};
  for (std::size_t k = 0; k < layout.components && layout.moments >= Moments::count; ++k) {
    pass.count.push_back(sums[layout.count(k)]);
    for (std::size_t d = 0; d < layout.columns; ++d) {
      if (layout.moments >= Moments::first) pass.first(k, d) = sums[layout.first(k, d)];
      if (layout.moments >= Moments::second) pass.second(k, d) = sums[layout.second(k, d)];
    }
  }
  return pass;
}

GmmModel updated(const GmmModel& model, const oracle::Pass& sums, std::size_t rows) {
  GmmModel next = model;
  for (std::size_t k = 0; k < model.weights.size(); ++k) {
    next.weights[k] = sums.count[k] / static_cast<double>(rows);
    for (std::size_t d = 0; d < model.means.columns; ++d) {
      const double shift = sums.first(k, d) / sums.count[k];
      next.means(k, d) += shift;
      next.covariances(k, d) = sums.second(k, d) / sums.count[k] - shift * shift;
    }
  }
  return next;
}

double worst_difference(std::span<const double> actual, std::span<const double> expected) {
  if (actual.size() != expected.size()) return HUGE_VAL;
  double worst = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double difference = std::fabs(actual[i] - expected[i]);
    worst = std::isnan(difference) ? HUGE_VAL : std::max(worst, difference);
  }
  return worst;
}

Matrix speech_rows(std::size_t count) {
  const std::filesystem::directory_iterator folder(mixtide::testing::reference_data() /
                                                   "speech/features/train");
  Matrix rows(0, 60);
  for (const auto& file : std::set<std::filesystem::path>(begin(folder), end(folder))) {
    if (rows.values.size() >= count * rows.columns) break;
    const std::vector<double> values = mixtide::testing::read_hdf5(file, "array").values;
    rows.values.insert(rows.values.end(), values.begin(), values.end());
  }
  rows.rows = std::min(count, rows.values.size() / rows.columns);
  rows.values.resize(rows.rows * rows.columns);
  return rows;
}

Matrix sample_of(const Matrix& rows, std::size_t count) {
  Matrix sample(count, rows.columns);
  for (std::size_t k = 0; k < count; ++k)
    std::ranges::copy(rows.row(k * rows.rows / count), sample.row(k).begin());
  return sample;
}

}  // namespace mixtide::gpu::testing
