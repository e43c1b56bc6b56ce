#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <mixtide/evaluation.hpp>
#include <mixtide/features.hpp>
#include <mixtide/speakers.hpp>

namespace mixtide::speaker {

/// The recordings of an experiment. Give either `audio` or `features`.
struct Corpus {
  std::filesystem::path protocol;       ///< The folder of the lists.
  std::filesystem::path audio = {};     ///< What listed paths are relative to.
  std::filesystem::path features = {};  ///< Likewise; ".h5" is appended unless a name ends as data does.
  std::string extension = {};           ///< Appended to listed paths.
  std::string dataset = {};             ///< The array within each feature file.
  OnError on_error = OnError::fail;
};

/// The options of each stage. The protocol gives the trials and the cohorts.
struct Recipe {
  std::string name = {};  ///< For the report.
  FeatureOptions features = {};
  GmmOptions ubm = {};
  EnrollOptions enroll = {};
  ScoreRule score = {};
  EvaluateOptions evaluate = {};
};

/// Bob's recipe of that name.
Recipe gmm_default();

struct Experiment {
  Evaluation evaluation;  ///< Without targets and non-targets if the probes have no labels.
  Scoring dev;
  std::optional<Scoring> eval;  ///< If the protocol has that group.
  std::uint64_t extracted_files = 0;
  std::uint64_t reused_files = 0;
  std::vector<std::string> reused_stages;
  Report report;  ///< Its shape is that of the training data; `skipped` counts all lists.
};

/// Runs features, UBM, enrolment, scoring and evaluation as one graph, in the folder RunOptions::output. What
/// an earlier run has finished there is reused if nothing that it depends on has changed.
Experiment run_experiment(Session& session, const Corpus& corpus, const Recipe& recipe,
                          const RunOptions& run);

}  // namespace mixtide::speaker
