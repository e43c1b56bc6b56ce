#pragma once

#include <memory>
#include <span>

#include <mixtide/engine/source.hpp>

namespace mixtide::engine {

/// Scales the values to length 1, however large or small they are. Returns false, and leaves them, if all are
/// 0.
bool scale_to_unit_length(std::span<double> values);

/// The rows of `base` in float64, each scaled to length 1; a row of zeros stays so. `base` outlives it.
std::unique_ptr<Source> make_unit_rows(const Source& base);

/// Whether make_unit_rows() made it. k-means on such rows is cosine k-means.
bool has_unit_rows(const Source& source);

}  // namespace mixtide::engine
