#pragma once

#include <optional>

#include <mixtide/statistics.hpp>

#include "hdf5.hpp"

/// Bob's current and legacy formats, in an open file. These need the Lock, and their errors give the cause
/// alone.
namespace mixtide::io {

/// Nothing if the file is not laid out as one.
std::optional<GmmModel> read_bob_mixture(hid_t file);

bool holds_bob_statistics(hid_t file);
Statistics read_bob_sums(hid_t file);

/// What write_bob_model() and write_bob_statistics() kept.
Provenance read_bob_provenance(hid_t file);

}  // namespace mixtide::io
