#include "device.hpp"

#include <utility>

namespace mixtide {

static void transfer(engine::Archive& archive, Reservation& one) { archive(one.name, one.bytes); }
static void transfer(engine::Archive& archive, GpuPlan& plan) {
  archive(plan.card, plan.memory, plan.reservations);
}

}  // namespace mixtide

namespace mixtide::app {

Devices::Devices(engine::Communicator ranks, const SessionOptions& options)
    : choice_(options.device), ranks_(std::move(ranks)) {
  gpu_options.required = choice_ == DeviceChoice::gpu;
  gpu_options.memory = options.gpu_memory;
}

gpu::Gpus* Devices::open(engine::Context& context) {
  context.ranks().pulse(false, 0);  // No rank has failed, so all come to the other communicator.
  const std::lock_guard lock(mutex_);
  if (!opened_) {
    engine::Context opening(context.job(), ranks_);
    gpus_ = gpu::Gpus::open(opening, driver, gpu_options);
    opened_ = true;
  }
  return gpus_.get();
}

std::unique_ptr<algorithms::Device> Devices::choose(engine::Context& context,
                                                    const std::optional<algorithms::Workload>& workload,
                                                    bool cache) {
  gpu::Gpus* gpus = choice_ == DeviceChoice::cpu || !workload ? nullptr : open(context);
  return gpus != nullptr ? gpus->device(cache) : algorithms::make_cpu_device();
}

std::vector<GpuPlan> Devices::holdings() const {
  std::vector<GpuPlan> plans;
  if (!opened_ || !gpus_) return plans;
  for (const gpu::CardPlan& card : gpus_->plans()) {
    plans.push_back({card.card, card.capacity, {}});
    for (const auto& holding : card.holdings)
      if (holding.bytes > 0) plans.back().reservations.push_back({holding.name, holding.bytes});
  }
  return plans;
}

std::vector<GpuPlan> Devices::plans(engine::Communicator& ranks) const {
  std::vector<GpuPlan> plans = holdings();
  ranks.share(plans);
  return plans;
}

std::set<std::string> Devices::card_models(engine::Communicator& ranks) const {
  std::vector<std::string> mine;
  for (const gpu::CardPlan& card : gpus_->plans()) {
    const std::size_t name = card.card.find('(') + 1;  // "GPU 0 (its model)".
    mine.push_back(card.card.substr(name, card.card.size() - name - 1));
  }
  std::set<std::string> models;
  for (const auto& names : ranks.gather(mine)) models.insert(names.begin(), names.end());
  return models;
}

}  // namespace mixtide::app
