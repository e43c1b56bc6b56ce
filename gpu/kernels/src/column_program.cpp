#include <vector>

#include "planning.hpp"

namespace mixtide::gpu {
namespace {

algorithms::SumLayout column_sums(const Target& target) {
  return {1, target.workload.columns, algorithms::Moments::second};
}

class ColumnProgram final : public Program {
 public:
  ColumnProgram(const Target& target, std::span<const double> origin)
      : target_(target), origin_(origin.begin(), origin.end()) {}

  std::span<const std::byte> parameters() const override { return std::as_bytes(std::span(origin_)); }
  algorithms::SumLayout sums() const override { return column_sums(target_); }

  void enqueue(Launcher& launcher, const Buffers& buffers, const Batch& batch) const override {
    const Work work(target_, batch);
    const kernels::Partials partials{static_cast<double*>(buffers.scratch), sums().size()};
    launch(launcher, work.blocks * divide_up(origin_.size(), 32),
           kernels::ColumnSums{work.rows, static_cast<const double*>(buffers.parameters), partials,
                               static_cast<std::uint64_t*>(buffers.accumulator) + sums().size()});
    fold(launcher, *this, buffers.accumulator, partials, work.blocks);
  }

 private:
  std::size_t extreme_columns() const override { return origin_.size(); }

  Target target_;
  std::vector<double> origin_;
};

}  // namespace

Footprint column_footprint(const Target& target, std::size_t blocks) {
  Carver parameters(nullptr);
  Carver scratch(nullptr);
  parameters.take<double>(target.workload.columns);
  scratch.take<double>(blocks * column_sums(target).size());
  return {.parameters = parameters.bytes(), .scratch = scratch.bytes()};
}

std::unique_ptr<Program> column_program(const Target& target, std::span<const double> origin) {
  return std::make_unique<ColumnProgram>(target, origin);
}

}  // namespace mixtide::gpu
