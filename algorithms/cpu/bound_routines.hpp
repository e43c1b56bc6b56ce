#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/routines.hpp"

/// The vector code of k-means with bounds. Lanes run across centres, so that any list of rows can be
/// screened. Its results only decide which distances are measured, so they need not be the same on every CPU.
namespace mixtide::algorithms::cpu {

/// Centres that are screened together. They are packed as a group of PackedCentres with integers is.
inline constexpr std::size_t panel_centres = 16;
constexpr std::size_t panel_words(std::size_t columns) { return ((columns + 1) / 2 + 2) * panel_centres; }

/// A distance in fixed point. A lower bound is at most `largest_bound`, and an upper one above it is
/// infinite.
using Bound = std::uint16_t;
inline constexpr Bound largest_bound = 65'534;

/// What the screen needs of a row beside its integers, in frame units.
struct RowTerms {
  float square = 0;       ///< |z|^2, which the caller then shrinks.
  float unit = 0;         ///< Of its integers.
  float threshold = 0;    ///< A centre with a greater lower bound is not its nearest.
  std::int32_t slot = 0;  ///< The place of its own centre among all panels.
};

struct RoundedRows {
  std::size_t columns = 0;
  std::int16_t* integers = nullptr;  ///< [row][column], aligned.
  RowTerms* terms = nullptr;

  std::size_t pitch() const { return round_up(columns, 16); }
};

/// A row to which some centre of a panel may be nearer than its own.
struct Doubt {
  std::uint32_t row = 0;
  float lower[panel_centres] = {};  ///< Of each squared distance; beyond any threshold for its own centre.
};

struct PanelTask {
  const float* panel = nullptr;
  std::int32_t first_slot = 0;
  const std::uint16_t* listed = nullptr;  ///< Followed by panel_centres more valid rows.
  std::size_t count = 0;
  float to_bound = 0;       ///< From a distance in the frame.
  Bound* bounds = nullptr;  ///< [row].
};

struct BoundRoutines {
  /// Sets the integers, squares and units. `spare` is aligned room for one row, and zero past its columns.
  void (*round_rows)(const engine::Block& rows, const Frame& frame, const RoundedRows& rounded, float* spare);

  /// For a multiple of row_step rows, lowers each bound by `drift`. Lists the rows whose bound is then below
  /// `upper`, sets theirs to the largest, and returns how many they are.
  std::size_t (*select)(Bound* bounds, const Bound* upper, std::size_t rows, Bound drift,
                        std::uint16_t* listed);

  /// Lowers each listed row's bound to that of the panel's centres other than its own. Rows in doubt are
  /// reported instead. Returns how many those are.
  std::size_t (*screen)(const RoundedRows& rounded, const PanelTask& task, Doubt* doubts);
};

/// The table with the same vectors as `routines`.
const BoundRoutines& bound_routines_for(const Routines& routines);

}  // namespace mixtide::algorithms::cpu
