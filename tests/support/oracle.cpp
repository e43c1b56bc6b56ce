#include "support/oracle.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace mixtide::testing::oracle {
namespace {

Pass empty_pass(const Matrix& means) {
  return {.count = std::vector<double>(means.rows),
          .first = Matrix(means.rows, means.columns),
          .second = Matrix(means.rows, means.columns)};
}

void add_row(Pass& pass, std::span<const double> row, const Matrix& means, std::size_t k, double weight) {
  pass.count[k] += weight;
  for (std::size_t d = 0; d < row.size(); ++d) {
    const double difference = row[d] - means(k, d);
    pass.first(k, d) += weight * difference;
    pass.second(k, d) += weight * difference * difference;
  }
}

void add_score(Pass& pass, std::ptrdiff_t best, double score) {
  pass.assignments.push_back(static_cast<std::int32_t>(best));
  pass.scores.push_back(score);
  pass.score += score;
}

class Density {
 public:
  explicit Density(const GmmModel& model) : model_(model) {
    for (std::size_t k = 0; k < model.weights.size(); ++k) {
      constants_.push_back(std::log(model.weights[k]));
      for (const double variance : model.covariances.row(k)) {
        constants_[k] -= 0.5 * std::log(2 * std::numbers::pi * variance);
      }
    }
  }

  /// Fills in the posteriors and returns the log-likelihood.
  double evaluate(std::span<const double> row, std::vector<double>& posteriors) const {
    posteriors = constants_;
    for (std::size_t k = 0; k < posteriors.size(); ++k) {
      double square = 0;
      for (std::size_t d = 0; d < row.size(); ++d) {
        square += (row[d] - model_.means(k, d)) * (row[d] - model_.means(k, d)) / model_.covariances(k, d);
      }
      posteriors[k] -= 0.5 * square;
    }
    const double best = std::ranges::max(posteriors);
    double total = 0;
    for (double& value : posteriors) total += value = std::exp(value - best);
    for (double& value : posteriors) value /= total;
    return best + std::log(total);
  }

 private:
  const GmmModel& model_;
  std::vector<double> constants_;
};

/// Moments about `means`, which need not be the model's.
Pass expect_about(const Matrix& rows, const GmmModel& model, const Matrix& means) {
  Pass pass = empty_pass(means);
  const Density density(model);
  std::vector<double> shares;
  for (std::size_t i = 0; i < rows.rows; ++i) {
    const double score = density.evaluate(rows.row(i), shares);
    add_score(pass, std::ranges::max_element(shares) - shares.begin(), score);
    for (std::size_t k = 0; k < shares.size(); ++k) {
      if (shares[k] > 0) add_row(pass, rows.row(i), means, k, shares[k]);
    }
  }
  return pass;
}

Matrix moved(Matrix means, const Pass& pass) {
  for (std::size_t k = 0; k < means.rows; ++k) {
    for (std::size_t d = 0; d < means.columns && pass.count[k] > 0; ++d) {
      means(k, d) += pass.first(k, d) / pass.count[k];
    }
  }
  return means;
}

}  // namespace

Pass assign(const Matrix& rows, const Matrix& centres) {
  Pass pass = empty_pass(centres);
  std::vector<double> squares(centres.rows);
  for (std::size_t i = 0; i < rows.rows; ++i) {
    for (std::size_t k = 0; k < centres.rows; ++k) {
      double square = 0;
      for (std::size_t d = 0; d < rows.columns; ++d) {
        square += (rows(i, d) - centres(k, d)) * (rows(i, d) - centres(k, d));
      }
      squares[k] = square;
    }
    const auto best = std::ranges::min_element(squares);
    add_score(pass, best - squares.begin(), *best);
    add_row(pass, rows.row(i), centres, best - squares.begin(), 1);
  }
  return pass;
}

Pass expect(const Matrix& rows, const GmmModel& model) { return expect_about(rows, model, model.means); }

std::vector<double> posteriors(std::span<const double> row, const GmmModel& model) {
  std::vector<double> shares;
  Density(model).evaluate(row, shares);
  return shares;
}

Matrix lloyd_step(const Matrix& rows, const Matrix& centres) { return moved(centres, assign(rows, centres)); }

GmmModel em_step(const Matrix& rows, const GmmModel& model, double variance_floor) {
  GmmModel next = model;
  next.means = moved(model.means, expect(rows, model));
  const Pass pass = expect_about(rows, model, next.means);
  for (std::size_t k = 0; k < next.weights.size(); ++k) {
    next.weights[k] = pass.count[k] / static_cast<double>(rows.rows);
    for (std::size_t d = 0; d < rows.columns && pass.count[k] > 0; ++d) {
      next.covariances(k, d) = std::max(pass.second(k, d) / pass.count[k], variance_floor);
    }
  }
  return next;
}

double model_error(const GmmModel& actual, const GmmModel& expected, std::size_t rows) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  double worst = -1;
  const auto see = [&](double error) {
    worst = std::isnan(error) ? infinity : std::max(worst, std::fabs(error));
  };
  for (std::size_t k = 0; k < expected.weights.size(); ++k) {
    if (expected.weights[k] * static_cast<double>(rows) <= 10) continue;
    see(actual.weights[k] / expected.weights[k] - 1);
    for (std::size_t d = 0; d < expected.means.columns; ++d) {
      see((actual.means(k, d) - expected.means(k, d)) / std::sqrt(expected.covariances(k, d)));
      see(actual.covariances(k, d) / expected.covariances(k, d) - 1);
    }
  }
  return worst < 0 ? infinity : worst;
}

}  // namespace mixtide::testing::oracle
