#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <mixtide/algorithms/kernels.hpp>

namespace mixtide::gpu {

/// Jobs on the same data that want to be on the cards at the same time.
struct Crowd {
  std::span<const algorithms::Workload> workloads;  ///< Each job has one of these.
  std::size_t row_bytes = 0;
  std::uint64_t blocks = 0;  ///< Of this rank.
  std::size_t jobs = 1;
  bool apart = false;  ///< Whether a job runs on one card, and not on all.
};

/// A device for each job that is admitted: for as many as the cards' budgets hold, but at least for one,
/// which its binding may refuse. `device` is from Gpus::device(). Their sums are added on the host.
std::vector<std::unique_ptr<algorithms::Device>> admit(const algorithms::Device& device, const Crowd& crowd);

}  // namespace mixtide::gpu
