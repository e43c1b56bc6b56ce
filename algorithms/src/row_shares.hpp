#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include <mixtide/algorithms/kernels.hpp>

/// What each row counts for when centres are drawn: its weight, but under cosine nothing for a row of zeros,
/// which has no direction.
namespace mixtide::algorithms {

/// Of a block that has its data. Empty if every row counts for 1.
std::vector<double> shares_of_rows(const engine::Dataset& data, const engine::Block& block);

using WeightedSink = std::function<void(const RowScores&, std::span<const double> shares)>;

/// Kernels::nearest(), whose sink is also given shares_of_rows().
std::unique_ptr<engine::SumKernel> nearest_with_weights(const Workspace& work, const Matrix& centres,
                                                        WeightedSink sink);

}  // namespace mixtide::algorithms
