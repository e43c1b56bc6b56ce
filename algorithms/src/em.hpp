#pragma once

#include <mixtide/algorithms/trainer.hpp>

#include "src/course.hpp"
#include "src/mixture_update.hpp"
#include "src/shortlists.hpp"

namespace mixtide::algorithms {

/// Host memory for the models and totals of EM, beyond the device's needs.
engine::Need em_need(Covariance form, std::size_t components, std::size_t columns);

struct Troubles {
  std::size_t reseeded = 0;
  std::size_t starved = 0;  ///< Components that are left so.
  std::size_t floored = 0;  ///< How often maximise() or floor_singular() raised a covariance.
};

/// Collective. One pass for a final model's mean log-likelihood, and the warnings about its training.
double measure_mixture(const Workspace& work, const GmmModel& model, const VarianceRule& rule,
                       const Troubles& troubles);

struct EmStep {
  GmmModel next;
  Totals totals;            ///< About the means before the step.
  double score = 0;         ///< The mean log-likelihood before the step.
  std::size_t floored = 0;  ///< See maximise().
  bool refused = false;     ///< The shortlists missed too much, and there is no step.
};

/// Collective. One E-step and M-step, without re-seeding. The pass is repeated if its moments were too
/// coarse. `lists`, unless null, are prepared for this model.
EmStep em_step(const Workspace& work, const engine::Pass& pass, const GmmModel& model,
               const GmmOptions& options, const VarianceRule& rule, Shortlists* lists = nullptr);

/// Expectation-maximisation of a mixture. The options and the rule outlive it.
class Em {
 public:
  Em(const GmmOptions& options, const VarianceRule& rule, engine::Random random)
      : options_(options), rule_(rule), random_(random), lists_(random.stream(0)) {}

  /// Converts the start to the options' form of covariance, if they name one.
  void begin(GmmModel start);
  void succeed(const Shortlists& earlier) { lists_.succeed(earlier); }
  bool over() const { return course_.over(options_.iterations); }
  /// Collective. The present model's score on the hold-out, if it is given, is reported with its own.
  void iterate(const Workspace& work, std::optional<double> holdout = {});
  /// Whether iterate() refused its shortlists and made no update. It must then be called again.
  bool within_iteration() const { return attempt_.has_value(); }
  /// Collective.
  double score_holdout(const Workspace& work) const;
  static bool better(double score, double other) { return score > other; }

  /// Collective, once over(): one more pass for the mean log-likelihood of the final model.
  double measure(const Workspace& work) const;
  GmmModel take_model() { return std::move(model_); }
  const Course& course() const { return course_; }
  /// Nothing unless some iteration was planned with shortlists.
  std::optional<ShortlistReport> shortlist_report() const;
  void transfer(engine::Archive& archive);

 private:
  struct Attempt {
    double seconds = 0;
    std::optional<double> holdout;
  };

  const GmmOptions& options_;
  const VarianceRule& rule_;
  engine::Random random_;
  GmmModel model_;
  Course course_;
  std::size_t starved_ = 0;  ///< Components that the latest iteration left starved.
  std::size_t floored_ = 0;  ///< How often a covariance was raised to the floor.
  Shortlists lists_;
  std::optional<Attempt> attempt_;  ///< What refused attempts hand on to the next.
};

}  // namespace mixtide::algorithms
