#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "src/mixture_update.hpp"
#include "src/search.hpp"
#include "src/shortlists.hpp"

namespace mixtide::algorithms {

/// Appends a half of each parent, far enough from the other half for EM to part them in a few steps.
void split_components(GmmModel& model, std::span<const std::uint32_t> parents, const VarianceRule& rule,
                      engine::Random random);

/// The search for mixtures. The heaviest components split, and pairs merge into one with their moments. The
/// cost is Runnalls' bound on the loss of likelihood. The options and the rule outlive it.
class SplitMerge : public Search {
 public:
  static std::size_t most_components(Covariance form, std::size_t count, std::size_t columns);
  /// Host memory, beyond the device's needs.
  static engine::Need need(Covariance form, std::size_t count, std::size_t columns);

  SplitMerge(const GmmOptions& options, const VarianceRule& rule, engine::Random random)
      : Search(options.components, random),
        options_(options),
        rule_(rule),
        lists_(random.stream(~std::uint64_t{0})) {}

  /// Converts the start to the options' form of covariance.
  void begin(GmmModel start);
  GmmModel take_model();
  const Shortlists& lists() const { return lists_; }
  void transfer(engine::Archive& archive);

 private:
  Plan plan(const Workspace& work) const override;
  std::optional<double> refine(const Workspace& work, const engine::Pass& pass, bool judged) override;
  std::vector<double> promise(const Workspace& work) const override;
  void split(const Workspace& work, const engine::Pass& pass, std::span<const std::uint32_t> parents,
             engine::Random random) override;
  const Matrix& begin_merging(const Workspace& work) override;
  double cost(std::size_t first, std::size_t second) const override;
  void join(std::size_t first, std::size_t second) override;
  void end_merging(std::span<const std::uint32_t> kept) override;
  void keep_as_best() override { best_ = model_; }
  void return_to_best() override;

  /// A component with a smaller weight has too few rows to tell its covariance.
  double thin_weight(const Workspace& work) const;
  double share_of_second(std::size_t first, std::size_t second) const;
  /// A row of GmmModel::covariances.
  std::vector<double> joint_covariance(std::size_t first, std::size_t second) const;
  /// The log-density at the mean.
  double height(std::span<const double> covariance) const;

  const GmmOptions& options_;
  const VarianceRule& rule_;
  Shortlists lists_;
  GmmModel model_;
  GmmModel best_;

  // While merging.
  Matrix points_;  ///< The means, in typical deviations; for a tied mixture, whitened.
  std::vector<double> heights_;
  double thin_weight_ = 0;
};

}  // namespace mixtide::algorithms
