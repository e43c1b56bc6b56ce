#pragma once

#include <cstdint>

#include <mixtide/io/inputs.hpp>

namespace mixtide::io {

/// The most bytes of neighbouring rows that are decoded to get at one of them; 0 if all are stored as plain
/// rows. `inputs` comes from scan_inputs().
std::uint64_t decoded_span(const Inputs& inputs);

}  // namespace mixtide::io
