#include <mixtide/algorithms/mixture_sums.hpp>

#include <mixtide/algorithms/covariance.hpp>

namespace mixtide::algorithms {
namespace {

struct SphericalKernel : engine::SumKernel {
  bool holds(std::uint64_t block) const override { return kernel->holds(block); }
  bool keeps_blocks() const override { return kernel->keeps_blocks(); }
  void process(std::size_t worker, std::span<const engine::Block> batch) override {
    kernel->process(worker, batch);
  }
  void finish() override { kernel->finish(); }
  engine::ExactSums reduce(engine::Communicator& ranks) override { return kernel->reduce(ranks); }

  GmmModel diagonal;
  std::unique_ptr<engine::SumKernel> kernel;
};

}  // namespace

std::unique_ptr<engine::SumKernel> spherical_kernel(
    const GmmModel& model, const std::function<std::unique_ptr<engine::SumKernel>(const GmmModel&)>& make) {
  auto result = std::make_unique<SphericalKernel>();
  result->diagonal = with_covariance(model, Covariance::diagonal);
  result->kernel = make(result->diagonal);
  return result;
}

}  // namespace mixtide::algorithms
