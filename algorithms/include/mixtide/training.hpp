#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include <mixtide/model.hpp>

namespace mixtide {

/// Arithmetic of the mixture kernels. Models are float64 either way, and k-means always gives the float64
/// result.
enum class Precision { float32, float64 };

/// What becomes of a component without rows.
enum class Starved {
  reseed,
  keep,
  farthest  ///< As in scikit-learn, an empty cluster takes the farthest row. For k-means without batches.
};

enum class KMeansInit {
  scalable,   ///< k-means||.
  plus_plus,  ///< k-means++.
  random      ///< Rows drawn uniformly.
};

enum class GmmInit {
  kmeans,  ///< k-means from a scalable start.
  random,  ///< Means are rows drawn uniformly; variances are the data's.
  split    ///< Grows from one component by splitting the heaviest.
};

struct KMeansOptions {
  std::size_t components = 0;  ///< May stay 0 when `init` holds centroids.
  std::variant<KMeansInit, Matrix> init = KMeansInit::scalable;
  std::size_t iterations = 100;
  double tolerance = 1e-5;  ///< Stop when inertia falls by a smaller fraction; 0 runs all iterations.
  Starved starved = Starved::reseed;
  std::size_t restarts = 1;
  std::uint64_t seed = 0;
  /// Unless 0: stop after this many updates without a better score on the hold-out, and keep the best model.
  std::size_t patience = 0;
  Metric metric = Metric::euclidean;
  /// After seeding, move the least useful centres to where they help most. A given start is left as it is.
  bool relocate = true;
  /// Unless 0: update after each batch of so many rows. An iteration is then one pass's worth of batches.
  std::uint64_t batch_rows = 0;
  /// scikit-learn's rule, without batches: also stop once the squared moves of all centres add up to at most
  /// this share of the columns' mean variance.
  std::optional<double> shift_tolerance = {};
};

/// Which parameters EM changes.
struct Update {
  bool means = true;
  bool variances = true;
  bool weights = true;
};

struct GmmOptions {
  std::size_t components = 0;  ///< May stay 0 when `init` holds centroids or a mixture.
  /// Centroids get `kmeans_iterations` and then become a mixture. EM starts exactly at a given mixture.
  std::variant<GmmInit, Matrix, GmmModel> init = GmmInit::kmeans;
  std::size_t kmeans_iterations = 25;
  std::size_t iterations = 100;
  double tolerance = 1e-3;  ///< Stop when the mean log-likelihood gains less; 0 runs all iterations.
  /// Absolute. By default 1e-6 of each column's variance, or 1e-6 for a constant column.
  std::optional<double> variance_floor;
  double regularization = 0;  ///< Added to each variance.
  Update update;
  Starved starved = Starved::reseed;
  Precision precision = Precision::float32;
  std::size_t restarts = 1;
  std::uint64_t seed = 0;
  std::size_t patience = 0;  ///< As for k-means; it counts updates of EM.
  /// By default that of the mixture in `init`, or else diagonal.
  std::optional<Covariance> covariance = {};
  bool relocate = true;          ///< As for k-means; it also splits and merges components.
  std::uint64_t batch_rows = 0;  ///< As for k-means.
  /// Approximate EM, which scores only each row's remembered candidates. Not with batches.
  bool shortlist = false;
};

/// What EM with shortlists did and missed.
struct ShortlistReport {
  /// By iteration: the share of the posterior mass that lay outside the lists, on a fixed sample of rows.
  std::vector<double> missed_mass;
  std::vector<double> candidates;  ///< By iteration: the mean length of a list; K if it scored all.
  std::size_t builds = 0;
  std::size_t dense_iterations = 0;  ///< Those that scored all components, since no list would do.
};

}  // namespace mixtide
