#include <mixtide/algorithms/class_scores.hpp>

#include <algorithm>

#include <mixtide/algorithms/class_tally.hpp>
#include <mixtide/algorithms/portable_math.hpp>

namespace mixtide::algorithms {
namespace {

Workload workload_of_classes(const Classifier& model, std::size_t block_rows, Precision precision) {
  const GmmModel& first = model.mixtures.front();
  return {.columns = first.means.columns,
          .block_rows = block_rows,
          .components = first.means.rows,
          .precision = precision,
          .covariance = first.covariance};
}

}  // namespace

engine::Need ClassScorer::need(const Classifier& model, std::size_t block_rows, Precision precision) {
  engine::Need all{"kernels"};
  for (const engine::Need& one : make_cpu_device()->needs(workload_of_classes(model, block_rows, precision)))
    all.bytes_per_thread += one.total(1);
  return all;
}

ClassScorer::ClassScorer(engine::Context& context, const engine::Dataset& data, const Classifier& model,
                         Precision precision)
    : model_(model),
      kernels_(
          device_->bind(context, data, workload_of_classes(model, data.layout().block_rows(), precision))) {
  for (const double prior : model.priors) log_priors_.push_back(portable_log(prior));
}

void ClassScorer::score(std::size_t worker, engine::Block block, std::span<double> joint) const {
  block.weights = nullptr;
  const std::size_t labels = log_priors_.size();
  for (std::size_t label = 0; label < labels; ++label) {
    const auto take = [&](const RowScores& rows) {
      for (std::size_t row = 0; row < rows.scores.size(); ++row)
        joint[row * labels + label] = log_priors_[label] + rows.scores[row];
    };
    // The CPU's kernels share nothing, so several may exist at once.
    const std::unique_ptr<engine::SumKernel> kernel =
        kernels_->mixture_scores(model_.mixtures[label], 0, take);
    kernel->process(worker, {&block, 1});
    kernel->finish();
  }
}

double decide_classes(std::span<double> joint, std::span<std::int32_t> assignments,
                      std::span<double> log_likelihoods) {
  const std::size_t labels = joint.size() / assignments.size();
  double sum = 0;
  for (std::size_t row = 0; row < assignments.size(); ++row) {
    const std::span own = joint.subspan(row * labels, labels);
    assignments[row] = static_cast<std::int32_t>(std::ranges::max_element(own) - own.begin());
    log_likelihoods[row] = to_log_probabilities(own);
    sum += log_likelihoods[row];
  }
  return sum;
}

void exponentiate(std::span<double> values) {
  for (double& value : values) value = portable_exp(value);
}

}  // namespace mixtide::algorithms
