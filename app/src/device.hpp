#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <mixtide/algorithms/kernels.hpp>
#include <mixtide/gpu/gpus.hpp>
#include <mixtide/mixtide.hpp>

namespace mixtide::app {

/// Where a session computes. Its GPUs are opened by the first call that could use them, and then stay open.
class Devices {
 public:
  /// `ranks` is for opening alone, since concurrent calls may get here in another order on each rank.
  Devices(engine::Communicator ranks, const SessionOptions& options);

  /// For tests, before the first call: CUDA and the options that the session and the environment give.
  std::shared_ptr<gpu::Driver> driver = gpu::cuda_driver();
  gpu::Options gpu_options = gpu::options_from_environment();

  /// Collective. The device for one call, of the same kind on every rank; the CPU if it has no workload.
  /// `cache` says that it makes several passes.
  std::unique_ptr<algorithms::Device> choose(engine::Context& context,
                                             const std::optional<algorithms::Workload>& workload, bool cache);
  /// Collective, once a GPU device is bound. What the first rank holds on each of its cards.
  std::vector<GpuPlan> plans(engine::Communicator& ranks) const;
  /// What this rank holds on each of its cards; none unless a call has opened them.
  std::vector<GpuPlan> holdings() const;
  /// Collective, once a GPU device is bound. The models of all ranks' cards.
  std::set<std::string> card_models(engine::Communicator& ranks) const;

 private:
  gpu::Gpus* open(engine::Context& context);

  DeviceChoice choice_;
  std::mutex mutex_;
  engine::Communicator ranks_;
  std::atomic<bool> opened_ = false;
  std::unique_ptr<gpu::Gpus> gpus_;
};

}  // namespace mixtide::app
