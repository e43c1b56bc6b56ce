#include "trial_scores.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <mutex>

#include <mixtide/algorithms/class_tally.hpp>
#include <mixtide/algorithms/portable_math.hpp>

namespace mixtide::app {
namespace {

algorithms::TallyDetail trial_tally_detail(std::size_t classes) {
  return {.ranking = {.cells = std::bit_floor(std::max<std::size_t>(32'768 / classes, 256))},
          .confusion = false};
}

/// Hanley and McNeil's (1982), averaged over the classes.
double auc_standard_error(std::span<const algorithms::RankingEstimate> estimates) {
  double sum = 0;
  double count = 0;
  for (const algorithms::RankingEstimate& one : estimates) {
    if (std::isnan(one.auc)) continue;
    const double a = one.auc;
    const auto targets = static_cast<double>(one.trials.targets);
    const auto others = static_cast<double>(one.trials.non_targets);
    const double variance =
        a * (1 - a) + (targets - 1) * (a / (2 - a) - a * a) + (others - 1) * (2 * a * a / (1 + a) - a * a);
    sum += std::sqrt(std::max(variance, 0.0) / (targets * others));
    ++count;
  }
  return sum / count;
}

/// Takes each block through the mixtures of all classes, and tallies what they make of it together.
class HeldOutClasses : public engine::Kernel {
 public:
  HeldOutClasses(algorithms::Kernels& kernels, const Resamples& resamples, Part part,
                 const TrialOutcome& outcome)
      : resamples_(resamples),
        part_(part),
        tally_(outcome.fits.size(), trial_tally_detail(outcome.fits.size())) {
    const std::size_t classes = outcome.fits.size();
    for (std::size_t c = 0; c < classes; ++c) {
      const double prior = algorithms::portable_log(outcome.rows[c]);
      const auto take = [this, c, classes, prior](const algorithms::RowScores& rows) {
        std::vector<double>& joint = joint_of(rows.first_row);
        for (std::size_t i = 0; i < rows.scores.size(); ++i) joint[i * classes + c] = prior + rows.scores[i];
      };
      kernels_.push_back(kernels.mixture_scores(std::get<GmmModel>(outcome.fits[c].model), 0, take));
    }
  }

  void process(std::size_t worker, std::span<const engine::Block> batch) override {
    for (const engine::Block& block : batch) {
      std::vector<double>& joint = joint_of(block.first_row);
      joint.resize(block.rows * kernels_.size());
      for (const auto& kernel : kernels_) kernel->process(worker, {&block, 1});
      std::vector<std::int32_t> classes(block.rows);
      resamples_.read_classes(block.first_row, classes, part_);
      for (std::size_t i = 0; block.weights != nullptr && i < block.rows; ++i)
        classes[i] = block.weights[i] > 0 ? classes[i] : -1;
      const std::lock_guard lock(mutex_);
      tally_.add(classes, joint);
      joints_.erase(block.first_row);
    }
  }

  algorithms::ClassTally& tally() { return tally_; }

 private:
  std::vector<double>& joint_of(std::uint64_t first_row) {
    const std::lock_guard lock(mutex_);
    return joints_[first_row];
  }

  const Resamples& resamples_;
  Part part_;
  std::mutex mutex_;
  std::map<std::uint64_t, std::vector<double>> joints_;  ///< Of the blocks under way.
  algorithms::ClassTally tally_;
  std::vector<std::unique_ptr<engine::SumKernel>> kernels_;
};

}  // namespace

MeanScore mean_score(const algorithms::Workspace& work, const algorithms::Fit& fit) {
  const auto& model = std::get<GmmModel>(fit.model);
  const double rows = work.data.weight();
  const auto mean_of = [&](engine::SumKernel& kernel) {
    return engine::reduce_blocks(work.context, work.data, {"score"}, kernel)[algorithms::SumLayout::score] /
           rows;
  };
  if (work.data.weighted())
    return {mean_of(*work.kernels.mixture_sums(model, algorithms::Moments::none, {})),
            TrialRecord::unmeasured};

  engine::ExactSums squares(1);  // About the training rows' mean.
  const double mean = mean_of(*work.kernels.mixture_scores(model, 0, [&](const algorithms::RowScores& some) {
    double sum = 0;
    for (const double score : some.scores) sum += (score - fit.score) * (score - fit.score);
    squares.add(0, std::min(sum, 1e290));
  }));
  squares.allreduce(work.context.ranks());
  const double variance = std::max(squares[0] / rows - (mean - fit.score) * (mean - fit.score), 0.0);
  return {mean, rows > 1 ? std::sqrt(variance / (rows - 1)) : TrialRecord::unmeasured};
}

void score_classes(const algorithms::Workspace& work, const Resamples& resamples, Part part,
                   TrialOutcome& outcome) {
  HeldOutClasses kernel(work.kernels, resamples, part, outcome);
  engine::run_pass(work.context, work.data, {"score"}, kernel);
  kernel.tally().allreduce(work.context.ranks());
  const std::vector<algorithms::RankingEstimate> estimates = kernel.tally().estimates();
  const ClassMeasures measures = kernel.tally().measures(estimates);
  if (std::isnan(measures.auc))
    throw Error("the rows that are held out have fewer than two labels, so they have no AUC");
  outcome.record.auc = measures.auc;
  outcome.record.accuracy = measures.accuracy;
  outcome.record.log_loss = measures.log_loss;
  outcome.record.standard_error = auc_standard_error(estimates);
}

engine::Need class_scoring_need(std::size_t classes, std::size_t block_rows) {
  return {"class scores", 2 * algorithms::ClassTally::bytes(classes, trial_tally_detail(classes)),
          2 * block_rows * classes * sizeof(double)};
}

}  // namespace mixtide::app
