#pragma once

#include <cstddef>
#include <memory>

#include <mixtide/algorithms/columns.hpp>
#include <mixtide/algorithms/kernels.hpp>

/// For data of one short block, where packing a model and summing exactly would cost more than
/// the rows do.
namespace mixtide::algorithms {

inline constexpr std::size_t few_rows = 256;

/// Kernels for k-means and for diagonal and spherical mixtures that work in float64 on the rows as stored.
/// Rows of weight 0 are passed over, and score 0. All else is left to `others`, which outlives them.
std::unique_ptr<Kernels> make_few_row_kernels(Kernels& others);

/// The same for training alone. Mixtures are scored by `others`, so as `predict` scores them, on any rows.
std::unique_ptr<Kernels> make_few_row_training_kernels(Kernels& others);

/// What those kernels and few_row_centres() hold.
std::uint64_t few_row_bytes(std::size_t components, std::size_t columns);

/// Greedy k-means++, and then k-means until it settles, but for at most the options' `kmeans_iterations`.
Matrix few_row_centres(const Workspace& work, const GmmOptions& options, const ColumnSummary& columns,
                       std::size_t restart);

}  // namespace mixtide::algorithms
