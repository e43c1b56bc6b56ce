#pragma once

#include <cstddef>
#include <optional>

#include <mixtide/training.hpp>

namespace mixtide::speaker {

/// Maximum a posteriori adaptation. A component with n rows moves the fraction n / (n + relevance) of the way
/// from the background model to them.
struct Adaptation {
  double relevance = 4;
  std::optional<double> alpha = {};  ///< One fraction for all components, in place of the relevance.
  Update update = {.means = true, .variances = false, .weights = false};
  /// Later ones take statistics under the adapted model; the prior stays the background model.
  std::size_t iterations = 1;
  double min_count = 5e-4;  ///< A component with fewer rows keeps its mean and variance.
  /// Absolute. By default a thousandth of the background model's variance.
  std::optional<double> variance_floor = {};
};

}  // namespace mixtide::speaker
