#pragma once

#include <cstdint>
#include <span>

#include <mixtide/io/inputs.hpp>

namespace mixtide::io {

/// Rows that a scan has left out.
struct SkippedRows {
  std::uint64_t place = 0;  ///< So many of the rows that remain come before them.
  std::uint64_t rows = 0;
  bool counted = true;             ///< False if their header was unusable; `rows` is then 0.
  std::uint64_t sample_place = 0;  ///< The same, in samples.
  std::uint64_t samples = 0;
};

/// In order. `inputs` comes from scan_inputs().
std::span<const SkippedRows> skipped_rows(const Inputs& inputs);

}  // namespace mixtide::io
