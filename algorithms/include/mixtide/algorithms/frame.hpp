#pragma once

#include <vector>

#include <mixtide/model.hpp>

namespace mixtide::algorithms {

/// The coordinates z = (x - centre) * scale in which kernels expand squares, computed in float64 before any
/// cast. They come from the model alone, so scoring needs no look at the data, and from medians, so an
/// outlier that has captured a component does not move them. Scales are powers of two.
struct Frame {
  std::vector<double> centre;
  std::vector<double> scale;
};

/// One scale for all columns, which keeps distances in proportion: a typical centre has |z| near 1.
Frame frame_of_centres(const Matrix& centres);

/// Each column's scale makes a typical component's deviation near 1.
Frame frame_of_mixture(const GmmModel& model);

/// log_peak() of each component of a diagonal mixture. Minus infinity for a weight of 0.
std::vector<double> log_peaks(const GmmModel& model);

}  // namespace mixtide::algorithms
