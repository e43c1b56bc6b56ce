#pragma once

#include <cstddef>
#include <optional>
#include <span>

namespace mixtide::io {

/// Replaces the `size` x `size` matrix, of which it reads the lower triangle, by its whole inverse, with
/// the same bits on any CPU. Returns the logarithm of its former determinant; or nothing, with the matrix
/// spoilt, unless it is positive definite.
std::optional<double> invert_symmetric(std::span<double> matrix, std::size_t size);

}  // namespace mixtide::io
