#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/routines.hpp"

/// The vector code of shortlists: one component and its listed rows, with lanes across columns. A sum across
/// lanes always has sixteen logical lanes, so all tables with FMA give the same bits.
namespace mixtide::algorithms::cpu {

inline constexpr std::size_t list_lanes = 16;
/// Squares are written in whole multiples of this many rows.
inline constexpr std::size_t list_tile = 8;

constexpr std::size_t list_pitch(std::size_t columns) { return round_up(columns, list_lanes); }

/// A block in a frame's coordinates. Rows are aligned, and padded with zeros to list_pitch().
struct FramedRows {
  float* values = nullptr;
  std::size_t columns = 0;
};

/// Where the weights of ListRoutines::triangle_squares() have P(d, e), with e = columns for q(d). For each 16
/// values of d they hold q, and then P column by column.
constexpr std::size_t list_triangle_place(std::size_t columns, std::size_t d, std::size_t e) {
  const std::size_t band = d / list_lanes;
  const std::size_t before = band + list_lanes * band * (band + 1) / 2;
  return (before + (e == columns ? 0 : e + 1)) * list_lanes + d % list_lanes;
}
constexpr std::size_t list_triangle_size(std::size_t columns) {
  return round_up(list_triangle_place(columns, columns - 1, columns - 1) + 1, list_lanes);
}

struct ListRoutines {
  void (*frame)(const engine::Block& block, const Frame& frame, FramedRows out);

  /// sum (p z + q)^2 for each listed row. The weights are a padded row of p and one of q.
  void (*squares)(FramedRows rows, std::span<const std::uint16_t> listed, const float* weights, float* out);
  /// |P z + q|^2, with P lower triangular.
  void (*triangle_squares)(FramedRows rows, std::span<const std::uint16_t> listed, const float* weights,
                           float* out);

  /// Writes a padded row of sum g (z - mean), and one of sum g (z - mean)^2.
  void (*moments)(FramedRows rows, std::span<const std::uint32_t> listed, const float* shares,
                  const float* mean, float* out);
  /// Adds g (row - mean) to `first` and to the row's residual. All are padded rows as in MatrixTable.
  void (*residuals)(const double* rows, std::size_t columns, std::span<const std::uint32_t> listed,
                    const double* shares, const double* mean, double* first, double* residuals);
};

/// The table for the same instruction set and vectors.
const ListRoutines& list_routines_for(const Routines& routines);

}  // namespace mixtide::algorithms::cpu
