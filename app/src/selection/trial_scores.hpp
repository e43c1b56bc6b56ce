#pragma once

#include "trial.hpp"

namespace mixtide::app {

struct MeanScore {
  double value = 0;
  double standard_error = 0;  ///< NaN where rows have weights.
};

/// Collective; one pass. The mean log-likelihood of the rows under a mixture.
MeanScore mean_score(const algorithms::Workspace& work, const algorithms::Fit& fit);

/// Collective; one pass. Measures an outcome's classifier on the rows that have weight, and puts that in its
/// record. The kernels must be able to exist side by side, and to give a block's results at once.
void score_classes(const algorithms::Workspace& work, const Resamples& resamples, Part part,
                   TrialOutcome& outcome);
/// Beyond those kernels.
engine::Need class_scoring_need(std::size_t classes, std::size_t block_rows);

}  // namespace mixtide::app
