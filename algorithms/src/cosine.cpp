#include <mixtide/algorithms/cosine.hpp>

#include <fmt/format.h>

#include <cmath>

#include <mixtide/engine/unit_rows.hpp>

#include "src/matrices.hpp"

namespace mixtide::algorithms {

void make_unit_length(Matrix& centres) {
  for (std::size_t k = 0; k < centres.rows; ++k) {
    if (std::fabs(squared_length(centres.row(k)) - 1) > 1e-13) engine::scale_to_unit_length(centres.row(k));
  }
}

void make_directions(Matrix& centres, const std::string& origin) {
  make_unit_length(centres);
  for (std::size_t k = 0; k < centres.rows; ++k) {
    if (!all_zero(centres.row(k))) continue;
    throw Error(
        fmt::format("{}: centroid {} (counted from 0) is all zeros, so it has no direction for cosine "
                    "k-means. Replace it or leave it out.",
                    origin, k));
  }
}

}  // namespace mixtide::algorithms
