#include "src/last_phase.hpp"

#include <fmt/format.h>

#include "src/passes.hpp"

namespace mixtide::algorithms {
namespace {

/// Numbers the blocks on from the training rows' last, so that a device takes none for one that it keeps.
class GuestKernel : public engine::SumKernel {
 public:
  GuestKernel(std::unique_ptr<engine::SumKernel> kernel, std::uint64_t first_index)
      : kernel_(std::move(kernel)), first_index_(first_index) {}

  void process(std::size_t worker, std::span<const engine::Block> batch) override {
    std::vector<engine::Block> blocks(batch.begin(), batch.end());
    for (engine::Block& block : blocks) block.index += first_index_;
    kernel_->process(worker, blocks);
  }
  void finish() override { kernel_->finish(); }
  engine::ExactSums reduce(engine::Communicator& ranks) override { return kernel_->reduce(ranks); }

 private:
  std::unique_ptr<engine::SumKernel> kernel_;
  std::uint64_t first_index_;
};

}  // namespace

double sum_holdout(const Workspace& work,
                   const std::function<std::unique_ptr<engine::SumKernel>()>& make_kernel) {
  return sum_pass({work.context, work.holdout->data, work.kernels, work.journal}, {"hold-out"}, [&] {
    return std::make_unique<GuestKernel>(make_kernel(), work.data.layout().blocks());
  })[SumLayout::score];
}

void announce_kept(const Workspace& work) {
  const HoldoutRecord& record = work.holdout->record;
  work.context.note(
      fmt::format("Keeping the model after {} of {} updates: its hold-out score, {:.10g}, is the best",
                  record.kept, record.history.size() - 1, record.score()));
}

}  // namespace mixtide::algorithms
