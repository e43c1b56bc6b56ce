#include "support/synthetic.hpp"

#include <cmath>
#include <numeric>
#include <random>

namespace mixtide::testing {

Synthetic make_blobs(const Blobs& blobs) {
  std::mt19937_64 generator(blobs.seed);
  std::normal_distribution<double> normal;
  std::uniform_real_distribution<double> near_one(0.6, 1.4);
  const auto draw_weights = [&] {
    std::vector<double> weights(blobs.components);
    for (double& weight : weights) weight = near_one(generator);
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (double& weight : weights) weight /= total;
    return weights;
  };

  const Matrix blank(blobs.components, blobs.columns);
  Synthetic made{
      Matrix(blobs.rows, blobs.columns), {draw_weights(), blank, blank}, {draw_weights(), blank, blank}};
  for (std::size_t k = 0; k < blobs.components; ++k) {
    for (std::size_t d = 0; d < blobs.columns; ++d) {
      const double deviation = near_one(generator) / (k < blobs.tight ? blobs.tightness : 1);
      made.truth.means(k, d) = blobs.offset + blobs.separation * normal(generator);
      made.truth.covariances(k, d) = deviation * deviation;
      made.start.means(k, d) = made.truth.means(k, d) + 0.3 * deviation * normal(generator);
      made.start.covariances(k, d) = deviation * deviation * near_one(generator);
    }
  }
  std::discrete_distribution<std::size_t> component(made.truth.weights.begin(), made.truth.weights.end());
  for (std::size_t i = 0; i < blobs.rows; ++i) {
    const std::size_t k = component(generator);
    for (std::size_t d = 0; d < blobs.columns; ++d) {
      made.rows(i, d) = made.truth.means(k, d) + std::sqrt(made.truth.covariances(k, d)) * normal(generator);
    }
  }
  return made;
}

}  // namespace mixtide::testing
