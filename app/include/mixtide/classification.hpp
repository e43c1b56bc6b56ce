#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include <mixtide/classifier.hpp>
#include <mixtide/mixtide.hpp>

namespace mixtide {

struct TrainedClassifier {
  Classifier model;
  /// These three have one value for each label.
  std::vector<double> scores;  ///< The mean log-likelihood of its rows under its mixture.
  std::vector<std::size_t> iterations;
  std::vector<bool> converged;
  std::size_t resumed_labels = 0;  ///< How many mixtures a checkpoint held, whole or in part.
  std::optional<ClassMeasures> holdout = {};
  std::optional<double> missed_mass = {};  ///< With shortlists: the most of any label's last iteration.
  Report report;
};

/// Trains one mixture for each label of the input, just as Session::train_gmm() would on that label's rows
/// alone. The priors are the labels' shares of the rows, or of their weight.
TrainedClassifier train_classifier(Session& session, const Input& input, const GmmOptions& options,
                                   const RunOptions& run = {});

/// What a classifier makes of consecutive rows.
struct ClassifiedRows {
  std::uint64_t first_row = 0;
  std::span<const std::int32_t> assignments;  ///< Indices into Classifier::names.
  std::span<const double> log_probabilities;  ///< Rows x labels.
  std::span<const double> log_likelihoods;    ///< Under all mixtures together, weighted by the priors.
};

struct ClassifyOptions {
  std::optional<Precision> precision = {};  ///< By default the one that the model was trained in.
  /// Gets each row once, on any one rank, in any order and from several threads at a time.
  std::function<void(const ClassifiedRows&)> sink = {};
};

struct Classification {
  double log_likelihood = 0;                   ///< The mean over all rows.
  std::optional<ClassMeasures> measures = {};  ///< If the input has labels that the classifier knows.
  std::uint64_t unknown_rows = 0;              ///< With other labels; no measure counts them.
  Report report;
};

/// Classifies the rows and, if RunOptions::output is set, writes the result for each. The input's labels are
/// matched with the classifier's by name.
Classification classify(Session& session, const Classifier& model, const Input& input,
                        const ClassifyOptions& options = {}, const RunOptions& run = {});

Classifier load_classifier(Session& session, const std::filesystem::path& path);
void save_classifier(Session& session, const Classifier& model, const std::filesystem::path& path);

}  // namespace mixtide
