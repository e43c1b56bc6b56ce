#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <mixtide/algorithms/kernels.hpp>
#include <mixtide/classifier.hpp>

namespace mixtide::algorithms {

/// Scores blocks under every mixture of a classifier, on the CPU. A thread holds the kernel of one mixture at
/// a time, however many there are.
class ClassScorer {
 public:
  static engine::Need need(const Classifier& model, std::size_t block_rows, Precision precision);

  /// The dataset and the model outlive it.
  ClassScorer(engine::Context& context, const engine::Dataset& data, const Classifier& model,
              Precision precision);

  /// Fills rows x labels with log prior plus log-likelihood. Workers may call it side by side.
  void score(std::size_t worker, engine::Block block, std::span<double> joint) const;

 private:
  const Classifier& model_;
  std::vector<double> log_priors_;
  std::unique_ptr<Device> device_ = make_cpu_device();
  std::unique_ptr<Kernels> kernels_;
};

/// Turns joint log-likelihoods into log-probabilities, and gives each row's best label and log-likelihood.
/// Returns the sum of those.
double decide_classes(std::span<double> joint, std::span<std::int32_t> assignments,
                      std::span<double> log_likelihoods);

void exponentiate(std::span<double> values);

}  // namespace mixtide::algorithms
