#pragma once

#include <string>

#include <mixtide/model.hpp>

namespace mixtide::algorithms {

/// Scales each row to length 1. Rows that have it to rounding keep their bits, and rows of zeros stay so.
void make_unit_length(Matrix& centres);

/// The same for centroids from a user. Throws an Error that begins with `origin` for a row of zeros.
void make_directions(Matrix& centres, const std::string& origin);

}  // namespace mixtide::algorithms
