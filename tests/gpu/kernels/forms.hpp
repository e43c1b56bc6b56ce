#pragma once

#include <mixtide/algorithms/mixture_sums.hpp>

#include "checks.hpp"

/// Mixtures of every covariance type on weighted rows, in plain float64 loops.
namespace mixtide::gpu::testing {

/// The diagonal mixture in another form. Full and tied covariances get correlated columns.
GmmModel in_form(const GmmModel& diagonal, Covariance form, double correlation = 0.5);

/// The E-step, with a Cholesky factorisation of its own.
struct Expectation {
  Expectation(const Matrix& rows, const GmmModel& model, std::span<const double> weights = {});

  /// The worst error of a component's sums, relative to its count and its columns' mean squares. Counts below
  /// `least` are taken as that.
  double error(const engine::ExactSums& found, std::size_t k, double least) const;
  /// The same over all components, and the pooled moments.
  double error(const engine::ExactSums& found, double least = 1) const;

  algorithms::MixtureLayout layout;
  std::vector<double> scores;
  Matrix posteriors;  ///< Rows x components.
  double score = 0;
  std::vector<double> count;
  Matrix first;
  std::vector<Matrix> cross;  ///< Lower triangles.
  Matrix gaps;                ///< Of the means from the centre of the pooled moments.
};

/// Checks the rows' scores and the E-step's sums, and returns the latter.
engine::ExactSums expect_e_step(Backend& backend, Target target, const Matrix& rows, const GmmModel& model,
                                std::span<const double> weights = {}, double least = 1);

}  // namespace mixtide::gpu::testing
