#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <mixtide/algorithms/kernels.hpp>

namespace mixtide::algorithms {

/// Numbers the blocks on from the training rows' last, so that a device takes none for one that it keeps.
template <class Interface = engine::SumKernel>
class GuestKernel : public Interface {
 public:
  GuestKernel(std::unique_ptr<Interface> kernel, std::uint64_t first_index)
      : kernel_(std::move(kernel)), first_index_(first_index) {}

  void process(std::size_t worker, std::span<const engine::Block> batch) override {
    std::vector<engine::Block> blocks(batch.begin(), batch.end());
    for (engine::Block& block : blocks) block.index += first_index_;
    kernel_->process(worker, blocks);
  }
  void finish() override { kernel_->finish(); }
  engine::ExactSums reduce(engine::Communicator& ranks) override { return kernel_->reduce(ranks); }

 protected:
  const Interface& kernel() const { return *kernel_; }

 private:
  std::unique_ptr<Interface> kernel_;
  std::uint64_t first_index_;
};

/// The kernels of `work`, for any companion of its dataset. They outlive the result.
std::unique_ptr<Kernels> make_guest_kernels(const Workspace& work);

}  // namespace mixtide::algorithms
