#pragma once

#include <memory>
#include <span>
#include <vector>

#include <mixtide/algorithms/sample_kernels.hpp>

#include "cpu/routines.hpp"

namespace mixtide::algorithms::cpu {

/// What every CPU kernel is made with.
struct Setting {
  const Routines& routines;
  std::size_t threads = 0;
};

/// A kernel whose threads each have a Worker, made at their first block, and share one array of sums.
/// `Worker(const Shared&)` has `process(const Block&, ExactSums&)`.
template <class Shared, class Worker, class Base = engine::SumKernel>
class WorkerKernel : public Base {
 public:
  WorkerKernel(Shared shared, std::size_t threads, std::size_t sums)
      : shared_(std::move(shared)), workers_(threads), sums_(sums) {}

  void process(std::size_t worker, std::span<const engine::Block> batch) override {
    if (!workers_[worker]) workers_[worker] = std::make_unique<Worker>(shared_);
    for (const engine::Block& block : batch) workers_[worker]->process(block, sums_);
  }

  engine::ExactSums reduce(engine::Communicator& ranks) override {
    sums_.allreduce(ranks);
    return std::move(sums_);
  }

 protected:
  /// Null for a thread that has had no block.
  const std::vector<std::unique_ptr<Worker>>& workers() const { return workers_; }
  const Shared& shared() const { return shared_; }

 private:
  Shared shared_;
  std::vector<std::unique_ptr<Worker>> workers_;
  engine::ExactSums sums_;
};

std::unique_ptr<ColumnKernel> make_column_kernel(const Setting& setting, std::span<const double> origin);
engine::Need column_need(std::size_t columns);

class BoundStore;

/// `sink` may be empty. `bounds` outlives the kernel.
std::unique_ptr<engine::SumKernel> make_cluster_kernel(const Setting& setting, const Matrix& centres,
                                                       Moments moments, RowSink sink,
                                                       BoundStore* bounds = nullptr);
engine::Need cluster_need(const SumLayout& layout, std::size_t block_rows);

struct MixtureRequest {
  Precision precision = Precision::float32;
  Moments moments = Moments::none;
  std::span<const std::uint32_t> careful = {};
  std::size_t posteriors = 0;
  RowSink sink = {};
};
std::unique_ptr<engine::SumKernel> make_mixture_kernel(const Setting& setting, const GmmModel& model,
                                                       MixtureRequest request);
std::unique_ptr<SampleKernel> make_sample_kernel(const Routines& routines, const GmmModel& model,
                                                 Precision precision, Moments moments);
engine::Need mixture_need(const Workload& workload);

/// As those for diagonal mixtures.
std::unique_ptr<engine::SumKernel> make_full_kernel(const Setting& setting, const GmmModel& model,
                                                    MixtureRequest request);
engine::Need full_need(const Workload& workload);
std::unique_ptr<engine::SumKernel> make_tied_kernel(const Setting& setting, const GmmModel& model,
                                                    MixtureRequest request);
engine::Need tied_need(const Workload& workload);

}  // namespace mixtide::algorithms::cpu
