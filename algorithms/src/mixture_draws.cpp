#include <mixtide/algorithms/mixture_draws.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include <mixtide/algorithms/covariance.hpp>
#include <mixtide/algorithms/portable_math.hpp>
#include <mixtide/model_forms.hpp>

namespace mixtide::algorithms {
namespace {

/// Standard normal values by Marsaglia and Tsang's method (2000). Layers of equal area cover the density, and
/// 99 in 100 points of a layer are under it at a glance.
class Ziggurat {
 public:
  Ziggurat() {
    edge_[0] = area / density(tail_start);  // The lowest layer is a rectangle and the tail.
    edge_[1] = tail_start;
    for (std::size_t i = 1; i < layers; ++i) {
      height_[i] = density(edge_[i]);
      if (i + 1 < layers) edge_[i + 1] = std::sqrt(-2 * portable_log(area / edge_[i] + height_[i]));
    }
    height_[layers] = 1;
  }

  double normal(engine::Random random, std::uint64_t index) const {
    const std::uint64_t bits = random.bits(index);
    const double x = abscissa(bits);
    return std::fabs(x) < edge_[bits % layers + 1] ? x : at_the_edge(bits, random.stream(index));
  }

 private:
  static constexpr std::size_t layers = 256;
  static constexpr double tail_start = 3.6541528853610088;
  static constexpr double area = 0.004928673233974658;

  static double density(double x) { return portable_exp(-x * x / 2); }

  /// The low bits choose the layer, and the high ones the place in it.
  double abscissa(std::uint64_t bits) const {
    return (static_cast<double>(static_cast<std::int64_t>(bits) >> 11) + 0.5) * 0x1p-52 *
           edge_[bits % layers];
  }

  [[gnu::noinline]] double at_the_edge(std::uint64_t bits, engine::Random more) const {
    for (std::uint64_t used = 0;; bits = more.bits(used++)) {
      const std::size_t layer = bits % layers;
      const double x = abscissa(bits);
      if (std::fabs(x) < edge_[layer + 1]) return x;
      while (layer == 0) {
        const double beyond = -portable_log(more.uniform(used++)) / tail_start;
        if (-2 * portable_log(more.uniform(used++)) > beyond * beyond)
          return std::copysign(tail_start + beyond, x);
      }
      if (height_[layer] + more.uniform(used++) * (height_[layer + 1] - height_[layer]) < density(x))
        return x;
    }
  }

  std::array<double, layers + 1> edge_{};
  std::array<double, layers + 1> height_{};
};

/// Replaces z by U' z. Going from the last row of U, each z is read before it is overwritten.
void correlate(const double* upper, std::span<double> z) {
  for (std::size_t e = z.size(); e-- > 0;) {
    const double* row = upper + e * z.size();
    const double value = z[e];
    z[e] = row[e] * value;
    for (std::size_t d = e + 1; d < z.size(); ++d) z[d] += row[d] * value;
  }
}

}  // namespace

MixtureDraws::MixtureDraws(const GmmModel& model, std::uint64_t seed)
    : model_(model), random_(seed), cumulative_weights_(model.weights), roots_(model.covariances) {
  std::partial_sum(model.weights.begin(), model.weights.end(), cumulative_weights_.begin());
  const double total = cumulative_weights_.back();
  for (double& weight : cumulative_weights_) weight /= total;
  if (!forms::has_matrices(model.covariance)) {
    for (double& value : roots_.values) value = std::sqrt(value);
    return;
  }
  const std::size_t columns = model.means.columns;
  for (std::size_t k = 0; k * columns * columns < roots_.values.size(); ++k) {
    const Matrix lower = cholesky_factor(model, k);
    for (std::size_t e = 0; e < columns; ++e) {
      for (std::size_t d = 0; d < columns; ++d) roots_.values[(k * columns + e) * columns + d] = lower(d, e);
    }
  }
}

void MixtureDraws::draw(std::uint64_t first, std::span<std::int32_t> components,
                        std::span<double> values) const {
  static const Ziggurat ziggurat;
  const engine::Random choices = random_.stream(0);
  const engine::Random noise = random_.stream(1);
  const std::size_t columns = model_.means.columns;
  const Covariance form = model_.covariance;
  for (std::size_t i = 0; i < components.size(); ++i) {
    const auto k =
        static_cast<std::size_t>(std::ranges::upper_bound(cumulative_weights_, choices.uniform(first + i)) -
                                 cumulative_weights_.begin());
    components[i] = static_cast<std::int32_t>(k);
    const std::span<double> row = values.subspan(i * columns, columns);
    for (std::size_t d = 0; d < columns; ++d) row[d] = ziggurat.normal(noise, (first + i) * columns + d);
    const double* root = roots_.row(form == Covariance::tied ? 0 : k).data();
    if (forms::has_matrices(form)) {
      correlate(root, row);
    } else {
      for (std::size_t d = 0; d < columns; ++d) row[d] *= root[form == Covariance::spherical ? 0 : d];
    }
    const std::span<const double> mean = model_.means.row(k);
    for (std::size_t d = 0; d < columns; ++d) row[d] += mean[d];
  }
}

}  // namespace mixtide::algorithms
