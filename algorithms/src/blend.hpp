#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <mixtide/algorithms/kernels.hpp>

namespace mixtide::algorithms {

/// How one batch joins a Blend.
struct BlendStep {
  /// For batch `number`, counted from 0 through all passes, of a stream in which `batches` make a pass. The
  /// latter may be infinite.
  static BlendStep of(std::uint64_t number, double batches);

  double keep = 0;       ///< The share of the past that a component with enough rows keeps.
  double most_keep = 0;  ///< That of one with too few.
  double scale = 1;      ///< Multiplies the batch's sums.
  double row = 1;        ///< What an ordinary row adds to a count.
};

/// A running mean of batches' sums, in which older batches fade: the statistics of stepwise EM. It knows
/// nothing of where batches come from. IEEE 754 defines all its operations, so each rank keeps its own.
///
/// A component forgets more slowly where it would otherwise rest on fewer than `least_rows`, and it *waits*
/// until it first has that many. So small batches neither starve nor collapse it.
class Blend {
 public:
  Blend() = default;
  /// `size` exceeds the layout's if sums that all components share follow. They then all forget alike.
  Blend(const SumLayout& layout, std::size_t size, std::size_t least_rows);

  /// The batch's moments are about the same means as those here.
  void add(std::span<const double> batch, const BlendStep& step);
  /// For a component that has been put elsewhere. It waits again, and so do all if they share sums.
  void forget(std::size_t k);
  /// For when there are no more rows to wait for.
  void end_waiting();

  const SumLayout& layout() const { return layout_; }
  /// The score is 0. Whoever moves the means must make these about the new ones.
  std::vector<double>& sums() { return sums_; }
  const std::vector<double>& sums() const { return sums_; }
  /// Whether the component has too few rows yet to be updated.
  bool waiting(std::size_t k) const { return waiting_[k] != 0; }
  void transfer(engine::Archive& archive);

 private:
  bool shares_sums() const { return sums_.size() > layout_.size(); }
  void mix(std::span<const double> batch, engine::Range places, double scale, double batches);

  SumLayout layout_;
  double least_rows_ = 0;
  std::vector<double> sums_;
  std::vector<double> batches_;  ///< How many each component remembers, faded.
  std::vector<double> rows_;     ///< Likewise.
  std::vector<std::uint8_t> waiting_;
};

}  // namespace mixtide::algorithms
