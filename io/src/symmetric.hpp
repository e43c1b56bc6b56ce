#pragma once

#include <cstddef>
#include <span>

namespace mixtide::io {

/// Replaces the `size` x `size` matrix, of which it reads the lower triangle, by its whole inverse, and gives
/// the same bits on any CPU. False, with the matrix spoilt, unless it is positive definite.
bool invert_symmetric(std::span<double> matrix, std::size_t size);

}  // namespace mixtide::io
