#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <mixtide/algorithms/columns.hpp>
#include <mixtide/engine/random.hpp>

/// From sums to a diagonal mixture. Every rank does this for itself, so it may use only operations that IEEE
/// 754 defines to the last bit.
namespace mixtide::algorithms {

/// A component with less than this many rows' worth of posteriors is starved.
inline constexpr double starved_count = 0.1;

/// Regularises and floors variances.
class VarianceRule {
 public:
  VarianceRule(const GmmOptions& options, const ColumnSummary& columns);
  double operator()(double variance, std::size_t column) const;
  /// Whether a variance that came from this rule is clearly more than the rule's own doing.
  bool has_spread(double variance, std::size_t column) const { return variance > 2 * (*this)(0, column); }

 private:
  std::vector<double> floors_;
  double regularization_;
};

/// Equal weights and the data's variances.
GmmModel mixture_around(Matrix means, const ColumnSummary& columns, const VarianceRule& rule);

/// Each cluster's share of the rows and its variance, from cluster sums with second moments.
GmmModel mixture_of_clusters(Matrix centres, const engine::ExactSums& sums, const ColumnSummary& columns,
                             const VarianceRule& rule);

/// The M-step. A component without posteriors keeps its mean and variance.
GmmModel maximise(const GmmModel& model, const engine::ExactSums& sums, const Update& update,
                  const VarianceRule& rule);

/// The components whose step from `before` to `after` moved or narrowed them so much that a kernel's fast
/// moments cannot have resolved it.
std::vector<std::uint32_t> unresolved_components(const GmmModel& before, const GmmModel& after,
                                                 const engine::ExactSums& sums, Precision precision);

/// Gives each starved component one half of the heaviest that can be split. Returns how many got one.
std::size_t reseed_starved(GmmModel& model, const engine::ExactSums& sums, const Update& update,
                           const VarianceRule& rule, engine::Random random);

}  // namespace mixtide::algorithms
