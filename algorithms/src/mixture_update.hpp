#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <mixtide/algorithms/columns.hpp>
#include <mixtide/algorithms/mixture_sums.hpp>
#include <mixtide/engine/random.hpp>

/// From sums to a mixture. Every rank does this for itself, so it may use only operations that IEEE 754
/// defines to the last bit.
namespace mixtide::algorithms {

/// A component with less than this many rows' worth of posteriors is starved.
inline constexpr double starved_count = 0.1;

/// Regularises and floors variances.
class VarianceRule {
 public:
  VarianceRule(const GmmOptions& options, const ColumnSummary& columns);
  double operator()(double variance, std::size_t column) const;
  double spherical(double variance) const;
  /// The first of those, for all columns.
  void apply(std::span<double> variances) const;
  /// For a full or tied covariance. Returns whether it had to be raised to the floor.
  bool apply(Matrix& covariance) const;
  /// Whether a variance that came from this rule is clearly more than the rule's own doing.
  bool has_spread(double variance, std::size_t column) const { return variance > 2 * (*this)(0, column); }
  /// The same, for any column of a component.
  bool has_spread(const GmmModel& model, std::size_t k) const;
  /// Of a diagonal or spherical mixture: the first column that varies in the data, but in which components
  /// with most of the weight rest on a floor that the user did not choose.
  std::optional<std::size_t> column_held_by_default_floor(const GmmModel& model) const;

 private:
  std::vector<double> floors_;
  std::vector<std::size_t> columns_with_default_floor_;  ///< But not the constant ones.
  double spherical_floor_ = 0;
  double regularization_;
};

/// An E-step's sums in the model's MixtureLayout, about the model's means. They are linear in the rows, so
/// they may be scaled and added. For a tied mixture, pooled() is the sum of all components' cross moments.
using Totals = std::vector<double>;

/// The weight that counts as one row: the least positive one, within reason.
double count_unit(const engine::Dataset& data);

/// All sums, the score too, are divided by `unit`, so that counts are in rows.
Totals totals_of(const GmmModel& model, const engine::ExactSums& sums, double unit);

/// Makes totals about the model's means into totals about other `means`.
void recentre(Totals& totals, const GmmModel& model, const Matrix& means);

/// Diagonal, with equal weights and the data's variances.
GmmModel mixture_around(Matrix means, const ColumnSummary& columns, const VarianceRule& rule);

/// Diagonal, with each cluster's share of the rows and its variance, from cluster sums with second moments.
GmmModel mixture_of_clusters(Matrix centres, const engine::ExactSums& sums, const ColumnSummary& columns,
                             const VarianceRule& rule);

/// The M-step. A component without posteriors keeps its mean and covariance. `floored`, unless null, is set
/// to the number of matrices that were raised to the floor.
GmmModel maximise(const GmmModel& model, const Totals& totals, const Update& update, const VarianceRule& rule,
                  std::size_t* floored = nullptr);

/// Applies the rule to the matrices that will not factorise, and returns how many there were.
std::size_t floor_singular(GmmModel& model, const VarianceRule& rule);

/// The components whose step from `before` to `after` moved or narrowed them so much that a kernel's fast
/// moments cannot have resolved it.
std::vector<std::uint32_t> unresolved_components(const GmmModel& before, const GmmModel& after,
                                                 const Totals& totals, Precision precision);

/// Makes `from` and `into` the two halves of component `from`, each moved by `distance` of its deviations in
/// every column, to sides drawn at random. They share the weights of both. `into` may be one past the last
/// component. Weights and covariances change only as `update` allows, unless the component is new.
void split_component(GmmModel& model, std::size_t from, std::size_t into, const Update& update,
                     const VarianceRule& rule, engine::Random random, double distance = 0.2);

/// Gives each starved component one half of the heaviest that can be split. Returns how many got one.
std::size_t reseed_starved(GmmModel& model, const Totals& totals, const Update& update,
                           const VarianceRule& rule, engine::Random random);

}  // namespace mixtide::algorithms
