#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include <mixtide/adaptation.hpp>
#include <mixtide/mixtide.hpp>

/// Speaker recognition on a universal background model (UBM). Every rank makes the same calls. Wherever these
/// take features, a file from collect_statistics() will do too, unless the rows themselves are needed.
namespace mixtide::speaker {

struct StatisticsOptions {
  std::optional<Precision> precision = {};  ///< By default the one that the UBM was trained in.
};

/// Writes each sample's statistics to RunOptions::output. The score is the mean log-likelihood of all rows.
Prediction collect_statistics(Session& session, const GmmModel& ubm, const Files& features,
                              const StatisticsOptions& options, const RunOptions& run);

struct EnrollOptions {
  Adaptation adaptation = {};
  std::optional<Precision> precision = {};
};

struct Enrolment {
  std::uint64_t models = 0;
  std::uint64_t empty_models = 0;  ///< Without any rows. They score NaN.
  Report report;
};

/// Adapts one model for each template_id in the lists, or else for each label, and writes them all to
/// RunOptions::output.
Enrolment enroll(Session& session, const GmmModel& ubm, const Files& features, const EnrollOptions& options,
                 const RunOptions& run);

enum class ScoreMethod {
  linear,  ///< The first-order approximation of the next, from the speakers' means alone.
  llr      ///< The log-likelihood under the speaker's model, less that under the UBM.
};

enum class ScoreNorm {
  none,
  z,  ///< Standardises by each model's scores on the probes of a cohort.
  t,  ///< Standardises by each probe's scores on the models of a cohort.
  s   ///< The mean of those two.
};

/// How a trial is scored and decided.
struct ScoreRule {
  ScoreMethod method = ScoreMethod::linear;
  bool per_row = true;  ///< Whether a score is divided by the probe's rows.
  ScoreNorm norm = ScoreNorm::none;
  std::optional<double> reject_below = {};
  std::optional<Precision> precision = {};
};

struct ScoreOptions {
  ScoreRule rule = {};
  std::filesystem::path trials = {};  ///< Pairs of model and probe; by default all pairs.
  Files z_cohort = {};
  std::filesystem::path t_cohort = {};    ///< A file from enroll().
  std::filesystem::path best_match = {};  ///< Where to write each probe's best model.
};

struct Scoring {
  std::uint64_t models = 0;
  std::uint64_t probes = 0;  ///< Those with trials.
  std::uint64_t trials = 0;
  std::uint64_t failed = 0;      ///< Trials that score NaN, because one side has no rows.
  std::uint64_t unlabelled = 0;  ///< Trials in which one side has no label.
  std::uint64_t rejected = 0;    ///< Probes whose best score is below ScoreRule::reject_below, or NaN.
  std::uint64_t identified = 0;  ///< Other probes whose best model has their label.
  Report report;
};

/// Scores one probe for each template_id in the lists, or else for each sample, against the models in a file
/// from enroll(). Writes Bob's score file to RunOptions::output, if that is set.
Scoring score(Session& session, const GmmModel& ubm, const std::filesystem::path& speakers,
              const Files& probes, const ScoreOptions& options, const RunOptions& run);

}  // namespace mixtide::speaker
