#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include <mixtide/model_forms.hpp>

/// The four forms of covariance. All of this gives the same bits on every CPU.
namespace mixtide::algorithms {

/// The most columns of a full or tied mixture.
inline constexpr std::size_t most_matrix_columns = 1'024;

using forms::has_matrices, forms::name_of, forms::variance_of;

/// Throws an Error that begins with `origin` if the form cannot have so many columns.
void check_width(Covariance form, std::size_t columns, const std::string& origin);

/// Zeros in the shape of GmmModel::covariances.
Matrix blank_covariances(Covariance form, std::size_t components, std::size_t columns);
/// The size of that.
std::size_t covariance_values(Covariance form, std::size_t components, std::size_t columns);

/// For AIC and BIC.
std::size_t free_parameters(const GmmModel& model);

/// Component k's D x D covariance.
Matrix covariance_of(const GmmModel& model, std::size_t k);

/// The same mixture in another form. Where that has fewer parameters, it takes the diagonal, its mean over
/// the columns, or the components' weighted mean.
GmmModel with_covariance(GmmModel model, Covariance form);

/// How many of the model's matrices will not factorise. What follows raises those to a millionth of their own
/// diagonal, so it never fails.
std::size_t singular_covariances(const GmmModel& model);

/// The lower triangular L with L L' = covariance_of(model, k).
Matrix cholesky_factor(const GmmModel& model, std::size_t k);

/// Under a component, the columns of y = matrix (x - mean) are independent, with these variances.
struct Whitening {
  Matrix matrix;  ///< D x D, lower triangular, with ones on the diagonal: it preserves densities.
  std::vector<double> variances;
  /// By how much the columns' correlation magnifies rounding errors in second moments; 1 for none.
  double magnification = 1;

  /// Whether float32 scores and moments are too coarse for it.
  bool delicate() const { return !(magnification <= 100); }
};
Whitening whitening_of(const GmmModel& model, std::size_t k);

/// log weight - (D log 2 pi + sum log variance) / 2: a component's weighted log-density at its mean.
double log_peak(double weight, std::span<const double> variances);

}  // namespace mixtide::algorithms
