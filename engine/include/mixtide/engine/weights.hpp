#pragma once

#include <cstdint>
#include <memory>

#include <mixtide/engine/block.hpp>
#include <mixtide/engine/context.hpp>
#include <mixtide/engine/source.hpp>

namespace mixtide::engine {

/// With limits::magnitude, weighted sums of squares stay inside float64's range.
inline constexpr double largest_weight = 1e50;
/// The largest weight of a dataset must reach this, or those sums might underflow.
inline constexpr double smallest_weight_scale = 1e-50;

/// One column of `stored`, as Source::weights() must be: in float64, with readers that throw an Error that
/// names the place of a value that is no weight. `stored` outlives it.
std::unique_ptr<Source> make_weight_column(const Source& stored);

/// `rows` with these weights, of which there are as many. Both outlive it.
std::unique_ptr<Source> make_weighted(const Source& rows, const Source& weights);

/// What is known of all weights together. Rows without weights each count as 1.
struct WeightSummary {
  double total = 0;
  double least = 1;  ///< Of those above 0.
  double greatest = 1;
  std::uint64_t positive_rows = 0;
  std::uint64_t heaviest_row = 0;  ///< The first of equals.
  std::uint64_t hash = 0;          ///< Of the weights in their order; 0 without weights.
};

/// Gathers a WeightSummary. Its bits depend on how the rows are cut into calls, but not on who makes them.
class WeightTally {
 public:
  WeightTally();
  ~WeightTally();
  void add(std::uint64_t first_row, std::span<const double> weights);
  /// Collective, once.
  WeightSummary reduce(Communicator& ranks);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace mixtide::engine
