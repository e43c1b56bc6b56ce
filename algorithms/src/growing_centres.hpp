#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <mixtide/engine/context.hpp>
#include <mixtide/model.hpp>

namespace mixtide::algorithms {

/// The distances from some rows in memory to centres that come one by one, on one thread. All rows are
/// measured against a batch of new centres at a time, at the speed of the k-means kernel.
class GrowingCentres {
 public:
  /// The arguments outlive it.
  GrowingCentres(const engine::Context& context, const Matrix& rows);

  /// Returns true if it has also settled.
  bool add(std::span<const double> centre);
  /// The squared distance to the nearest centre; infinite if there is none.
  double square(std::size_t row) const;

  /// Brings settled() up to date.
  void settle();
  /// Each row's square() as it was then.
  const std::vector<double>& settled() const { return settled_; }

 private:
  const engine::Context& context_;
  const Matrix& rows_;
  Matrix recent_;
  std::vector<double> settled_;
};

}  // namespace mixtide::algorithms
