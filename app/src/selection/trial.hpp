#pragma once

#include <limits>
#include <string>
#include <vector>

#include <mixtide/algorithms/holdout.hpp>
#include <mixtide/algorithms/trainer.hpp>

#include "grid.hpp"
#include "resamples.hpp"
#include "trial_rows.hpp"

namespace mixtide::app {

/// One row of the table. What was not measured is NaN.
struct TrialRecord {
  static constexpr double unmeasured = std::numeric_limits<double>::quiet_NaN();

  std::uint64_t trial = 0;
  std::size_t iterations = 0;  ///< Like the next, the most of any label.
  std::size_t best_iteration = 0;
  bool converged = false;
  bool pruned = false;
  double log_likelihood = unmeasured, bic = unmeasured, aic = unmeasured;
  double holdout = unmeasured, auc = unmeasured, accuracy = unmeasured, log_loss = unmeasured;
  double standard_error = unmeasured;  ///< Of the criterion, where there are no resamples.
  std::string error = {};              ///< Empty unless it failed.

  bool failed() const { return !error.empty(); }
  double score(Criterion criterion) const {
    return std::array{bic, aic, holdout, auc}.at(static_cast<std::size_t>(criterion));
  }
  void transfer(engine::Archive& archive) {
    archive(trial, iterations, best_iteration, converged, pruned, log_likelihood, bic, aic, holdout, auc,
            accuracy, log_loss, standard_error, error);
  }
};

/// A mixture's training before its latest step. It can go on from there, also to more iterations.
struct MixtureState {
  engine::Bytes trainer;
  algorithms::HoldoutRecord holdout;
  void transfer(engine::Archive& archive) { archive(trainer, holdout); }
};
using TrialState = std::vector<MixtureState>;

struct TrialOutcome {
  TrialRecord record;
  std::vector<algorithms::Fit> fits = {};  ///< One, or one for each class.
  std::vector<double> rows = {};           ///< That each was trained on.
  void transfer(engine::Archive& archive) { archive(record, fits, rows); }
};

/// What all trials of a search share.
struct TrialSetting {
  const Grid& grid;
  const Resamples& resamples;
  const Data& data;
  std::size_t block_rows = 0;
  bool few_rows = false;  ///< See algorithms/few_rows.hpp.
  bool on_cpu = true;
  RowSupply training = {};
  RowSupply holdout = {};  ///< Without a dataset, unless the view has one.
  algorithms::ColumnSummary columns = {};

  /// Whether the k-means start is few_row_centres().
  bool starts_directly() const;
  /// As the fit is made: where the kernels for few rows compute, in float64.
  GmmOptions fit_options(const FitOrder& order) const;
  /// Throws Error for a candidate that the data's shape rules out.
  algorithms::Workload workload(std::size_t candidate) const;
  /// Host memory for one trial.
  engine::Need need(std::size_t candidate, const algorithms::Device& device) const;
  /// For a candidate's models.
  std::uint64_t model_bytes(std::size_t candidate) const;
};

/// Collective within the lane. An Error becomes the record's. It begins at `state` and keeps that up to date,
/// unless it is null.
TrialOutcome run_trial(const TrialSetting& setting, const TrialLane& lane, algorithms::Device& device,
                       const FitOrder& order, TrialState* state);

}  // namespace mixtide::app
