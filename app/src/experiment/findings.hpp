#pragma once

#include <map>
#include <optional>

#include <mixtide/experiment.hpp>

#include "../evaluation.hpp"
#include "list_survey.hpp"

namespace mixtide::app {

/// What the stages of an experiment have found. Each part is written by one stage.
struct ExperimentFindings {
  struct Training {
    double log_likelihood = 0;
    std::uint64_t samples = 0, rows = 0, columns = 0;
  };
  struct Group {
    std::string name;
    Fingerprint trials, enrolled, scored;
    speaker::Scoring scoring;
  };

  speaker::Features training_features, trial_features;
  ListSurvey training_list;
  std::map<std::filesystem::path, ListSurvey> trial_lists;
  GmmModel ubm;
  Training training;
  Fingerprint cohort;
  std::vector<Group> groups;
  std::optional<Evaluated> evaluated;
  std::vector<io::StageReport> stages;  ///< By StageId.
};

/// The page for the findings, and the result of the call. `plan` is the Report so far.
io::ExperimentReport experiment_page(const ExperimentFindings& found, const speaker::Corpus& corpus,
                                     const speaker::Recipe& recipe, const Report& plan);
speaker::Experiment experiment_result(const ExperimentFindings& found, const speaker::Corpus& corpus,
                                      Report report);

}  // namespace mixtide::app
