// Splitting components in two.
#include <algorithm>
#include <cmath>
#include <queue>

#include <mixtide/algorithms/covariance.hpp>

#include "src/matrices.hpp"
#include "src/mixture_update.hpp"

namespace mixtide::algorithms {
namespace {

/// sides[d] deviations along each of a component's independent directions that has any spread.
std::vector<double> step_along(const GmmModel& model, std::size_t k, const std::vector<double>& sides,
                               const VarianceRule& rule) {
  std::vector<double> step(sides.size());
  const bool matrices = has_matrices(model.covariance);
  const Matrix factor = matrices ? cholesky_factor(model, k) : Matrix();
  for (std::size_t e = 0; e < sides.size(); ++e) {
    const double variance = variance_of(model, k, e);
    if (model.covariance != Covariance::spherical && !rule.has_spread(variance, e)) continue;
    if (!matrices) step[e] = sides[e] * std::sqrt(variance);
    for (std::size_t d = e; matrices && d < sides.size(); ++d) step[d] += sides[e] * factor(d, e);
  }
  return step;
}

}  // namespace

void split_component(GmmModel& model, std::size_t from, std::size_t into, const Update& update,
                     const VarianceRule& rule, engine::Random random, double distance) {
  const std::size_t columns = model.means.columns;
  const bool own_covariance = model.covariance != Covariance::tied;
  const bool added = into == model.means.rows;
  if (added) {
    model.weights.push_back(0);
    append_row(model.means, std::vector<double>(columns));
    if (own_covariance) append_row(model.covariances, std::vector<double>(model.covariances.columns));
  }
  std::vector<double> sides(columns);
  for (std::size_t d = 0; d < columns; ++d)
    sides[d] = random.uniform(into * columns + d) < 0.5 ? -distance : distance;
  const std::vector<double> step = step_along(model, from, sides, rule);
  for (std::size_t d = 0; d < columns; ++d) {
    model.means(into, d) = model.means(from, d) + step[d];
    model.means(from, d) -= step[d];
  }
  if (own_covariance && (added || update.variances))
    set_row(model.covariances, into, model.covariances.row(from));
  if (added || update.weights) {
    model.weights[into] = model.weights[from] = (model.weights[into] + model.weights[from]) / 2;
  }
}

std::size_t reseed_starved(GmmModel& model, const Totals& totals, const Update& update,
                           const VarianceRule& rule, engine::Random random) {
  const MixtureLayout layout(model);
  std::vector<double> counts(layout.components);
  for (std::size_t k = 0; k < counts.size(); ++k) counts[k] = totals[layout.count(k)];
  if (!update.means || std::ranges::min(counts) >= starved_count) return 0;
  std::priority_queue<std::pair<double, std::size_t>> donors;
  for (std::size_t k = 0; k < counts.size(); ++k) {
    if (rule.has_spread(model, k)) donors.emplace(counts[k], k);
  }

  std::size_t moved = 0;
  for (std::size_t k = 0; k < counts.size() && !donors.empty() && donors.top().first >= 2; ++k) {
    if (counts[k] >= starved_count) continue;
    const auto [count, donor] = donors.top();
    donors.pop();
    split_component(model, donor, k, update, rule, random);
    donors.emplace(count / 2, donor);
    donors.emplace(count / 2, k);
    ++moved;
  }
  return moved;
}

}  // namespace mixtide::algorithms
