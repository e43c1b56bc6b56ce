#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <mixtide/algorithms/trainer.hpp>

#include "src/batches.hpp"
#include "src/blend.hpp"
#include "src/course.hpp"

namespace mixtide::algorithms {

/// What online EM and online k-means share: passes made of batches, each of which updates the model. An
/// iteration is a pass, and its score is that of each batch before its own update.
class OnlineMethod {
 public:
  virtual ~OnlineMethod() = default;

  bool over() const { return course_.over(iterations_); }
  bool within_pass() const { return batch_ > 0; }
  /// Collective. One batch. The hold-out's score, if it is given at a pass's start, is reported at its end.
  void iterate(const Workspace& work, std::optional<double> holdout = {});
  const Course& course() const { return course_; }

 protected:
  /// `name` is for messages. The batches outlive it.
  OnlineMethod(std::string name, std::size_t iterations, Batches& batches, engine::Random random)
      : batches_(batches), name_(std::move(name)), iterations_(iterations), random_(random) {}

  struct Batch {
    const engine::BatchPlan& plan;
    std::uint64_t index = 0;
    BlendStep step;
    bool ends_pass = false;
  };

  /// The end of a pass, as its course and its message have it.
  struct Verdict {
    std::string measure;  ///< The score's name.
    double score = 0;
    double tolerance = 0;  ///< For its gain over the last pass; 0 never stops.
    bool worse = false;    ///< Than the last pass.
    std::size_t moved = 0;
  };

  /// Collective. Updates the model from a batch, and returns the batch's sums in units of count_unit().
  virtual std::vector<double> learn(const Workspace& work, const Batch& batch) = 0;
  /// Collective. Re-seeds. A component is judged by its count over the whole pass, as without batches.
  virtual Verdict end_pass(const Workspace& work, double score_sum, std::span<const double> counts,
                           engine::Random random) = 0;

  engine::ExactSums sum_batch(const Workspace& work, const Batch& batch, engine::SumKernel& kernel) const {
    return batches_.feed().reduce(work.context, batch.plan, batch.index, kernel);
  }
  Fit fit_of(Model model, double score) const {
    return {std::move(model), score,          course_.history.size(), course_.converged,
            course_.reseeded, course_.seconds};
  }
  void transfer_passes(engine::Archive& archive);

  Batches& batches_;
  Blend blend_;

 private:
  void conclude(const Workspace& work, const std::string& label, engine::Random random);

  std::string name_;
  std::size_t iterations_;
  engine::Random random_;
  Course course_;

  // Of the pass under way.
  std::uint64_t batch_ = 0;  ///< The next.
  std::uint64_t rows_ = 0;
  double seconds_ = 0;
  double score_sum_ = 0;
  std::vector<double> counts_;
  std::vector<double> holdout_;  ///< One score or none.
};

}  // namespace mixtide::algorithms
