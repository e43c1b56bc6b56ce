#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include <mixtide/classifier.hpp>
#include <mixtide/mixtide.hpp>

namespace mixtide {

/// Columns that are permuted together.
struct FeatureGroup {
  std::string name;
  std::vector<std::size_t> columns = {};   ///< Counted as View::columns are.
  std::vector<std::string> features = {};  ///< More of them: names, or else numbers and ranges such as 3-7.
};

enum class ImportanceMetric { log_loss, accuracy, auc };

struct ImportanceOptions {
  static constexpr std::size_t most_repeats = 10'000;

  std::size_t repeats = 5;
  std::uint64_t seed = 0;
  /// Rows, or whole samples of one length; by default samples for 3-D data. Samples are then also what a
  /// subsample counts.
  std::optional<Unit> permute_by = {};
  std::optional<ImportanceMetric> metric = {};  ///< For a Classifier; by default the log-loss.

  /// One for each column, with or without the view. By default the data's own, else the columns' numbers.
  std::vector<std::string> feature_names = {};
  std::filesystem::path names_file = {};  ///< In their place: one a line, or all in one.
  /// If there are any, only they are measured.
  std::vector<FeatureGroup> groups = {};
  std::filesystem::path groups_file = {};  ///< More of them: a table with the columns feature and group.
};

struct Importance {
  std::string metric;   ///< log_likelihood, inertia, log_loss, accuracy, auc, or CallableModel::metric.
  double baseline = 0;  ///< With nothing permuted.
  std::vector<std::string> features;  ///< Or groups, in the order given.
  Matrix importances;                 ///< Features x repeats: by how much the metric got worse.
  std::vector<double> mean;
  std::vector<double> deviation;  ///< Over the repeats, as numpy.std() has it.
  Unit permuted_by = Unit::row;
  double auc_error = 0;  ///< No AUC behind these is further from its exact value.
  Report report;
};

/// Consecutive rows, or whole samples, for a CallableModel. It lasts for one call.
struct ModelBatch {
  std::variant<const float*, const double*> values;  ///< Items x rows x columns.
  std::size_t items = 0;
  std::size_t rows = 0;  ///< In each item; 0 if the items are rows.
  std::size_t columns = 0;
  std::span<const std::uint64_t> numbers = {};  ///< Of the items, as they are counted without the view.
  std::uint64_t all_items = 0;                  ///< Likewise.
  std::span<const std::int32_t> labels = {};    ///< With CallableModel::takes_labels: indices of the names.
  std::span<const std::string> label_names = {};
};

struct BatchScores {
  /// One for each item; higher is better. For the AUC, a score for each class, or for the second of two.
  std::vector<double> scores;
  std::vector<std::int32_t> labels = {};  ///< For the AUC: each item's true class.
};

/// Any model. Its metric is the mean of its scores, or their AUC.
struct CallableModel {
  /// Called on the caller's own thread. Each rank gets some of the batches.
  std::function<BatchScores(const ModelBatch&)> score;
  std::string metric = "score";  ///< What the results call it.
  bool takes_labels = false;     ///< Whether it needs those of the input.
  bool auc = false;
  std::size_t classes = 0;  ///< For the AUC; by default as many as the input has labels.
};

/// By how much a model gets worse when each feature in turn is permuted across all of the input. If
/// RunOptions::output is set, that folder gets importance.csv and report.html. Every rank must be able to
/// read all rows, so Array::local is refused.
Importance permutation_importance(Session& session, const Model& model, const Input& input,
                                  const ImportanceOptions& options = {}, const RunOptions& run = {});
Importance permutation_importance(Session& session, const Classifier& model, const Input& input,
                                  const ImportanceOptions& options = {}, const RunOptions& run = {});
Importance permutation_importance(Session& session, const CallableModel& model, const Input& input,
                                  const ImportanceOptions& options = {}, const RunOptions& run = {});

}  // namespace mixtide
