#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <mixtide/algorithms/swap_scores.hpp>

namespace mixtide::algorithms::cpu {

/// What a component's cost for a row x is. The least cost wins.
enum class SwapForm : std::uint8_t {
  distance,  ///< |x - mean|^2.
  cosine,    ///< -x . mean.
  diagonal,  ///< offset + sum scale (x - mean)^2, which is minus the weighted log-density.
  matrix     ///< The same as offset + |P (x - mean)|^2.
};

/// The components of all classes, one class after another.
struct SwapModel {
  SwapForm form = SwapForm::distance;
  std::size_t columns = 0;
  std::size_t components = 0;
  std::vector<std::size_t> class_starts;  ///< With the end of the last.
  const ColumnGroups* groups = nullptr;

  std::vector<double> offsets;
  std::vector<double> means;   ///< Columns x components.
  std::vector<double> scales;  ///< Likewise.

  std::vector<std::size_t> matrix_of;      ///< For each component.
  std::vector<double> factors;             ///< For each matrix, the rows of P up to the diagonal.
  std::vector<double> squares;             ///< For each matrix and group, P'P within the group's columns.
  std::vector<std::size_t> square_starts;  ///< Of each group, with the end of the last.
};

/// A thread's memory. Each array has swap_rows values for each of the things named.
struct SwapTile {
  double* own = nullptr;      ///< Columns.
  double* donors = nullptr;   ///< Columns.
  double* work = nullptr;     ///< Columns.
  double* costs = nullptr;    ///< Components.
  double* leads = nullptr;    ///< Components: the least cost of their class, less their own.
  double* trials = nullptr;   ///< Components: their costs after a swap.
  double* slopes = nullptr;   ///< Components x columns: the gradients of the costs, for SwapForm::matrix.
  double* leasts = nullptr;   ///< Classes: the least of their costs.
  double* before = nullptr;   ///< Classes.
  double* after = nullptr;    ///< Classes.
  double* lengths = nullptr;  ///< One: the rows' squared lengths, for SwapForm::cosine.
  double* limits = nullptr;   ///< One: an update of a greater cost may cancel too many digits.
  float* gaps = nullptr;      ///< Components: a reference for each row, less their costs.
  bool far = false;           ///< Whether any cost is past its limit.
};

struct SwapRoutines {
  /// Fills all that follows from SwapTile::own.
  void (*score)(const SwapModel&, SwapTile&);
  /// Fills SwapTile::after.
  void (*swap)(const SwapModel&, const SwapTile&, std::size_t group);
  void (*losses)(const double* joint, std::size_t classes, const double* labelled, double* losses);
};

/// The best for this CPU within MIXTIDE_VECTOR_BITS.
const SwapRoutines& swap_routines(SwapForm form);

}  // namespace mixtide::algorithms::cpu
