#pragma once

#include <optional>
#include <span>
#include <vector>

#include <mixtide/model.hpp>

/// Symmetric matrices, by operations that IEEE 754 defines to the last bit, in a fixed order.
namespace mixtide::algorithms {

/// A matrix as L diag(pivots) L'.
struct Factors {
  Matrix lower;  ///< L, with ones on the diagonal.
  std::vector<double> pivots;
};

/// None unless each pivot is more than the rounding error of its diagonal element.
std::optional<Factors> factorise(Matrix symmetric);

/// Of a lower triangular matrix with ones on the diagonal.
Matrix inverse_of_unit_lower(const Matrix& lower);

/// Makes the variance in every direction at least that of diag(floors), and leaves other directions alone.
/// Among such matrices the result is the most likely one, if `symmetric` holds moments. A floor is at least
/// 1e-11 of its diagonal element, so that the result factorises. Returns whether anything changed.
bool raise_to_floor(Matrix& symmetric, std::vector<double> floors);

}  // namespace mixtide::algorithms
