#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include <mixtide/classifier.hpp>
#include <mixtide/mixtide.hpp>

namespace mixtide {

enum class Criterion {
  bic,
  aic,
  holdout,  ///< The mean log-likelihood of rows that a fit has not seen.
  auc       ///< On such rows, of a classifier with one mixture for each label.
};

/// Every combination of the first three lists is a candidate. Each is fitted from every start, on every
/// resample.
struct SelectOptions {
  std::vector<std::size_t> components;
  std::vector<Covariance> covariances = {Covariance::diagonal};
  std::vector<std::optional<double>> variance_floors = {std::nullopt};
  std::vector<std::uint64_t> seeds = {0};  ///< Each gives `fit.restarts` starts.
  /// By default the hold-out if there are resamples or the view has one, and else BIC.
  std::optional<Criterion> criterion = {};
  /// At most one of these two is above 0. A criterion that needs unseen rows and has none gets five folds.
  /// View::seed decides the resamples, and labels stratify them.
  std::size_t folds = 0;
  std::size_t bootstrap = 0;
  std::optional<Unit> resample_by = {};  ///< By default samples where there are many, else rows.
  bool prune = false;                    ///< By successive halving.
  /// What all fits share. The lists replace their fields; a given start and `batch_rows` are refused.
  GmmOptions fit = {};
};

struct Candidate {
  std::size_t components = 0;
  Covariance covariance = Covariance::diagonal;
  std::optional<double> variance_floor = {};
  /// The criterion of its best start, averaged over the resamples, and a 95 % interval. NaN if unknown.
  double score = 0;
  double low = 0;
  double high = 0;
  std::size_t judged = 0;  ///< On how many resamples; without any, 1 unless all its fits failed.
  std::uint64_t failed_fits = 0;
  bool pruned = false;
};

struct Selection {
  Criterion criterion = Criterion::bic;
  std::vector<Candidate> candidates;
  std::size_t best = 0;  ///< Among the candidates.
  /// The best candidate, fitted to all training rows. A classifier under Criterion::auc.
  std::variant<GmmModel, Classifier> model;
  double log_likelihood = 0;  ///< The mean of those rows; for a classifier, each under its label's mixture.
  bool converged = false;
  /// On the view's hold-out: its mean log-likelihood, or a classifier's AUC.
  std::optional<double> holdout_score = {};
  std::uint64_t fits = 0;
  std::uint64_t failed_fits = 0;
  std::optional<std::uint64_t> resumed_fits = {};  ///< How many a checkpoint held, if there was one.
  std::size_t concurrent_fits = 1;                 ///< The most at a time, on all ranks together.
  bool shared_passes = false;                      ///< Whether those read the data together.
  Report report;
};

/// Searches for the best mixture. RunOptions::output, if it is set, is a folder for trials.csv, best.h5,
/// report.html and the checkpoints. A fit that fails is recorded; this throws only if all do.
Selection select(Session& session, const Input& input, const SelectOptions& options,
                 const RunOptions& run = {});

}  // namespace mixtide
