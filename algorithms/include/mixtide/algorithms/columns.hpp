#pragma once

#include <vector>

#include <mixtide/algorithms/kernels.hpp>

namespace mixtide::algorithms {

struct ColumnSummary {
  std::vector<double> mean;
  std::vector<double> variance;  ///< Of the population; exactly 0 for a constant column.
  std::vector<double> minimum;
  std::vector<double> maximum;
};

/// Collective; one pass, which like any pass checks every value. The data must have a row.
ColumnSummary summarise_columns(const Workspace& work);

}  // namespace mixtide::algorithms
