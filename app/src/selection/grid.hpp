#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <mixtide/selection.hpp>

namespace mixtide::app {

/// In the order of the enumeration.
inline constexpr std::array criterion_names{"bic", "aic", "holdout", "auc"};

/// One fit to make.
struct FitOrder {
  std::uint64_t trial = 0;
  std::size_t candidate = 0;
  std::size_t start = 0;
  std::optional<std::size_t> resample = {};  ///< Nothing for all training rows.
  std::size_t iterations = 0;
  std::size_t patience = 0;
};

/// A search's options, checked and with their defaults settled. Trials are numbered by resample, then
/// candidate, then start.
class Grid {
 public:
  /// Throws UsageError.
  Grid(SelectOptions options, const View& view);

  const SelectOptions& options() const { return options_; }
  Criterion criterion() const { return criterion_; }
  std::string criterion_name() const { return criterion_names.at(static_cast<std::size_t>(criterion_)); }
  bool per_label() const { return criterion_ == Criterion::auc; }
  /// A score turned so that more is better.
  double merit(double score) const { return criterion_ <= Criterion::aic ? -score : score; }

  /// Without their results.
  const std::vector<Candidate>& candidates() const { return candidates_; }
  std::size_t starts() const { return options_.seeds.size() * options_.fit.restarts; }
  std::size_t resamples() const { return options_.folds + options_.bootstrap; }
  std::uint64_t trials() const;

  FitOrder order(std::uint64_t trial) const;
  std::uint64_t seed(std::size_t start) const { return options_.seeds[start / options_.fit.restarts]; }
  std::size_t restart(std::size_t start) const { return start % options_.fit.restarts; }
  GmmOptions fit_options(const FitOrder& order) const;

  /// Pruning gives ever more resamples to ever fewer candidates, or without resamples more iterations to
  /// fewer trials.
  bool prunes_trials() const { return halvings_ > 0 && resamples() == 0; }
  std::size_t halvings() const { return halvings_; }
  /// The resamples or iterations that a contestant has had at the end of a rung, from 0 to halvings().
  std::size_t allowance(std::size_t rung) const;

  /// What a checkpoint must share with it.
  Provenance identity() const;

 private:
  void list_candidates();
  void check_resampling(const View& view);

  SelectOptions options_;
  Criterion criterion_ = Criterion::bic;
  std::vector<Candidate> candidates_;
  std::size_t halvings_ = 0;
};

/// "default", or the number.
std::string floor_name(const std::optional<double>& floor);

}  // namespace mixtide::app
