#include "forms.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include <mixtide/algorithms/covariance.hpp>
#include <mixtide/algorithms/frame.hpp>

namespace mixtide::gpu::testing {
namespace {

Matrix lower_root(Matrix matrix) {
  for (std::size_t d = 0; d < matrix.rows; ++d) {
    for (std::size_t e = 0; e <= d; ++e) {
      for (std::size_t i = 0; i < e; ++i) matrix(d, e) -= matrix(d, i) * matrix(e, i);
      matrix(d, e) = e == d ? std::sqrt(matrix(d, d)) : matrix(d, e) / matrix(e, e);
    }
  }
  return matrix;
}

double log_density(std::span<const double> row, std::span<const double> mean, const Matrix& root) {
  std::vector<double> white(row.size());
  double sum = 0;
  for (std::size_t d = 0; d < row.size(); ++d) {
    white[d] = row[d] - mean[d];
    for (std::size_t e = 0; e < d; ++e) white[d] -= root(d, e) * white[e];
    white[d] /= root(d, d);
    sum -= std::log(root(d, d)) + (std::log(2 * std::numbers::pi) + white[d] * white[d]) / 2;
  }
  return sum;
}

void note_error(double& worst, double found, double expected, double unit) {
  const double error = std::fabs(found - expected) / unit;
  worst = std::isnan(error) ? HUGE_VAL : std::max(worst, error);
}

}  // namespace

GmmModel in_form(const GmmModel& diagonal, Covariance form, double correlation) {
  GmmModel model = algorithms::with_covariance(diagonal, form);
  const std::size_t columns = model.means.columns;
  if (!algorithms::has_matrices(form)) return model;
  for (std::size_t k = 0; k < model.covariances.values.size() / columns / columns; ++k) {
    double* matrix = &model.covariances.values[k * columns * columns];
    // Two common factors, whose mix differs by column and component.
    for (std::size_t d = 0; d < columns; ++d) {
      for (std::size_t e = 0; e < d; ++e) {
        matrix[d * columns + e] = matrix[e * columns + d] =
            correlation * std::cos(static_cast<double>((d * d - e * e) * (k + 1))) *
            std::sqrt(matrix[d * columns + d] * matrix[e * columns + e]);
      }
    }
  }
  return model;
}

Expectation::Expectation(const Matrix& rows, const GmmModel& model, std::span<const double> weights)
    : layout(model),
      posteriors(rows.rows, layout.components),
      count(layout.components),
      first(layout.components, rows.columns),
      cross(layout.components, Matrix(rows.columns, rows.columns)),
      gaps(model.means) {
  const std::vector<double> centre = algorithms::frame_of_mixture(model).centre;
  for (std::size_t k = 0; k < layout.components; ++k) {
    const Matrix root = lower_root(algorithms::covariance_of(model, k));
    for (std::size_t i = 0; i < rows.rows; ++i)
      posteriors(i, k) = std::log(model.weights[k]) + log_density(rows.row(i), model.means.row(k), root);
    for (std::size_t d = 0; d < rows.columns; ++d) gaps(k, d) -= centre[d];
  }
  for (std::size_t i = 0; i < rows.rows; ++i) {
    const double weight = weights.empty() ? 1 : weights[i];
    const double best = std::ranges::max(posteriors.row(i));
    double sum = 0;
    for (double& share : posteriors.row(i)) sum += share = std::exp(share - best);
    score += weight * scores.emplace_back(best + std::log(sum));
    for (std::size_t k = 0; k < layout.components; ++k) {
      const double share = weight * (posteriors(i, k) /= sum);
      count[k] += share;
      for (std::size_t d = 0; d < rows.columns; ++d) {
        const double moment = share * (rows(i, d) - model.means(k, d));
        first(k, d) += moment;
        for (std::size_t e = 0; e <= d; ++e) cross[k](d, e) += moment * (rows(i, e) - model.means(k, e));
      }
    }
  }
}

double Expectation::error(const engine::ExactSums& found, std::size_t k, double least) const {
  const double mass = std::max(count[k], least);
  const auto spread = [&](std::size_t d) {
    return std::sqrt(cross[k](d, d) / mass + (count[k] < least ? 1 : 0));
  };
  double worst = 0;
  note_error(worst, found[layout.count(k)], count[k], mass);
  for (std::size_t d = 0; d < layout.columns; ++d) {
    note_error(worst, found[layout.first(k, d)], first(k, d), mass * spread(d));
    if (layout.moments == Moments::second)
      note_error(worst, found[layout.second(k, d)], cross[k](d, d), mass * spread(d) * spread(d));
    for (std::size_t e = 0; e <= d && layout.moments == Moments::cross; ++e)
      note_error(worst, found[layout.cross(k, d, e)], cross[k](d, e), mass * spread(d) * spread(e));
  }
  return worst;
}

double Expectation::error(const engine::ExactSums& found, double least) const {
  if (found.size() != layout.size()) return HUGE_VAL;
  double worst = 0;
  for (std::size_t k = 0; k < layout.components; ++k) worst = std::max(worst, error(found, k, least));
  const auto total = [&](std::size_t d, std::size_t e) {
    double sum = 0;
    for (const Matrix& one : cross) sum += one(d, e);
    return sum;
  };
  for (std::size_t d = 0; d < layout.columns && layout.pools; ++d) {
    for (std::size_t e = 0; e <= d; ++e) {
      double pooled = found[layout.pooled(d, e)];
      for (std::size_t k = 0; k < layout.components; ++k) pooled -= found[layout.first(k, d)] * gaps(k, e);
      note_error(worst, pooled, total(d, e), std::sqrt(total(d, d)) * std::sqrt(total(e, e)));
    }
  }
  return worst;
}

engine::ExactSums expect_e_step(Backend& backend, Target target, const Matrix& rows, const GmmModel& model,
                                std::span<const double> weights, double least) {
  target.workload.covariance = model.covariance;
  target.workload.weighted = !weights.empty();
  const bool single = target.workload.precision == Precision::float32;
  const Expectation truth(rows, model, weights);
  const auto scoring = mixture_scores_program(target, model, 0);
  const auto summing = mixture_sums_program(target, model, truth.layout.moments, {});
  const Result scored = run_pass(backend, target, *scoring, rows, {.weights = weights});
  engine::ExactSums sums =
      summing->read(run_pass(backend, target, *summing, rows, {.weights = weights}).words);

  for (std::size_t i = 0; i < rows.rows; ++i) {
    EXPECT_NEAR(scored.scores.at(i), truth.scores[i],
                (single ? 1e-5 : 1e-10) * (10 + std::fabs(truth.scores[i])));
    EXPECT_NEAR(truth.posteriors(i, scored.assignments.at(i)), std::ranges::max(truth.posteriors.row(i)),
                1e-4);
  }
  EXPECT_NEAR(scoring->read(scored.words)[0] / truth.score, 1, single ? 1e-5 : 1e-11);
  EXPECT_NEAR(sums[0] / truth.score, 1, single ? 1e-5 : 1e-11);
  EXPECT_LT(truth.error(sums, least), single ? 1e-4 : 1e-9);
  return sums;
}

}  // namespace mixtide::gpu::testing
