#pragma once

#include <cstdint>
#include <vector>

#include <mixtide/model.hpp>

namespace mixtide {

/// What a mixture makes of some rows x, with g a row's posterior for a component. Statistics add.
struct Statistics {
  std::uint64_t rows = 0;
  double log_likelihood = 0;   ///< The sum over the rows.
  std::vector<double> zeroth;  ///< K: sum g.
  Matrix first;                ///< K x D: sum g x.
  Matrix second;               ///< K x D: sum g x^2.
};

}  // namespace mixtide
