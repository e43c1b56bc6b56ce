#pragma once

#include <cstddef>
#include <string>

#include <mixtide/engine/catalog.hpp>
#include <mixtide/model.hpp>

namespace mixtide::algorithms {

/// As check_model().
void check_centres(const Matrix& centres, const std::string& origin);
void check_mixture(const GmmModel& model, const std::string& origin);

/// The number of components, from `-k` (0 if not given) or from the start (null if none is given).
/// Throws UsageError if those or the restarts are at odds or out of range.
std::size_t settle_components(std::size_t components, const Matrix* start, std::size_t restarts);

/// Throws UsageError unless the option's value is finite and not negative.
void check_amount(const char* option, double value);

/// As Recipe::check().
void check_data(const engine::Catalog& catalog, std::size_t components, const Matrix* start);

}  // namespace mixtide::algorithms
