#pragma once

#include <mixtide/algorithms/trainer.hpp>

#include "src/course.hpp"
#include "src/mixture_update.hpp"

namespace mixtide::algorithms {

/// Expectation-maximisation of a diagonal mixture. The options and the rule outlive it.
class Em {
 public:
  Em(const GmmOptions& options, const VarianceRule& rule, engine::Random random)
      : options_(options), rule_(rule), random_(random) {}

  void begin(GmmModel start);
  bool over() const { return course_.over(options_.iterations); }
  /// Collective. The present model's score on the hold-out, if it is given, is reported with its own.
  void iterate(const Workspace& work, std::optional<double> holdout = {});
  /// Collective.
  double score_holdout(const Workspace& work) const;
  static bool better(double score, double other) { return score > other; }

  /// Collective, once over(): one more pass for the mean log-likelihood of the final model.
  double measure(const Workspace& work) const;
  GmmModel take_model() { return std::move(model_); }
  const Course& course() const { return course_; }
  void transfer(engine::Archive& archive);

 private:
  const GmmOptions& options_;
  const VarianceRule& rule_;
  engine::Random random_;
  GmmModel model_;
  Course course_;
  std::size_t starved_ = 0;  ///< Components that the latest iteration left starved.
};

}  // namespace mixtide::algorithms
