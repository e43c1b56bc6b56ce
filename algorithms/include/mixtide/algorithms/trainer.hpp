#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <mixtide/algorithms/columns.hpp>
#include <mixtide/algorithms/kernels.hpp>
#include <mixtide/engine/archive.hpp>
#include <mixtide/training.hpp>

namespace mixtide::algorithms {

/// A trained model, the same on every rank.
struct Fit {
  Model model;
  double score = 0;  ///< Of this very model: its inertia, or its mean log-likelihood.
  std::size_t iterations = 0;
  bool converged = false;
  std::size_t reseeded = 0;               ///< How often a component without rows was given a new place.
  std::vector<double> iteration_seconds;  ///< This rank's wall time, update included.
  std::optional<ShortlistReport> shortlist = {};

  /// All but the model's provenance.
  void transfer(engine::Archive& archive);
};

/// One training run from one start, as a state machine. Its phases, in order, become the stages of a graph.
class Trainer {
 public:
  virtual ~Trainer() = default;
  /// The index of the phase that the next step belongs to; the number of phases once finished.
  virtual std::size_t phase() const = 0;
  /// How many iterations of the last phase are done.
  virtual std::size_t iterations() const = 0;
  /// Collective. A few passes at most.
  virtual void step(const Workspace& work) = 0;
  /// Saves or restores everything between two steps. A trainer restored from it, on any number of ranks, ends
  /// in the same bits.
  virtual void transfer(engine::Archive& archive) = 0;
  /// Once finished, once.
  virtual Fit take_fit() = 0;
};

/// One kind of model with its options: all that a job needs to know to plan and run its training.
class Recipe {
 public:
  virtual ~Recipe() = default;
  /// For example "seed", "k-means", "EM".
  virtual std::vector<std::string> phases() const = 0;
  virtual std::size_t components() const = 0;
  virtual std::size_t restarts() const = 0;

  /// Throws Error if the data has fewer rows than components, or another width than a given start.
  virtual void check(const engine::Catalog& catalog) const = 0;
  virtual Workload workload(std::size_t columns, std::size_t block_rows) const = 0;
  /// Host memory for models and seeding, beyond the device's needs.
  virtual engine::Needs needs(std::size_t columns) const = 0;

  /// The run numbered `restart`. This recipe and `columns` outlive it.
  virtual std::unique_ptr<Trainer> start(std::size_t restart, const ColumnSummary& columns) const = 0;
  virtual bool better(double score, double other) const = 0;
};

/// These throw UsageError, in the command line's words, for options that are out of range or at odds.
std::unique_ptr<Recipe> make_recipe(KMeansOptions options);
std::unique_ptr<Recipe> make_recipe(GmmOptions options);

/// Throws an Error that begins with `origin` unless shapes agree and are within the limits, values are
/// finite, variances are positive, and weights are not negative and sum to about 1.
void check_model(const Model& model, const std::string& origin);

}  // namespace mixtide::algorithms
