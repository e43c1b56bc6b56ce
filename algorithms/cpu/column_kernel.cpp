#include <algorithm>
#include <limits>

#include "cpu/kernels.hpp"

namespace mixtide::algorithms::cpu {
namespace {

constexpr double boundless = std::numeric_limits<double>::infinity();

struct ColumnWorker {
  explicit ColumnWorker(std::span<const double> about)
      : origin(about), minimum(about.size(), boundless), maximum(about.size(), -boundless) {}

  void process(const engine::Block& block, engine::ExactSums& total) {
    const SumLayout layout{1, block.columns, Moments::second};
    terms.assign(layout.size(), 0);
    block.visit([&](const auto* values) {
      for (std::size_t row = 0; row < block.rows; ++row) {
        const double weight = block.weights != nullptr ? block.weights[row] : 1;
        if (weight == 0) continue;
        terms[layout.count(0)] += weight;
        add_row(values + row * block.columns, weight, &terms[layout.first(0, 0)], &terms[layout.second(0, 0)],
                minimum.data(), maximum.data());
      }
    });
    total.add(0, terms);
  }

  template <class Stored>
  void add_row(const Stored* row, double weight, double* __restrict first, double* __restrict second,
               double* __restrict low, double* __restrict high) const {
    for (std::size_t d = 0; d < origin.size(); ++d) {
      const double value = row[d];
      const double gap = value - origin[d];
      first[d] += weight * gap;
      second[d] += weight * gap * gap;
      low[d] = value < low[d] ? value : low[d];
      high[d] = value > high[d] ? value : high[d];
    }
  }

  std::span<const double> origin;
  std::vector<double> minimum;
  std::vector<double> maximum;
  std::vector<double> terms;
};

class CpuColumnKernel : public WorkerKernel<std::span<const double>, ColumnWorker, ColumnKernel> {
 public:
  using WorkerKernel::WorkerKernel;

  std::vector<double> minimum() const override {
    return extreme(&ColumnWorker::minimum, boundless, std::ranges::min);
  }
  std::vector<double> maximum() const override {
    return extreme(&ColumnWorker::maximum, -boundless, std::ranges::max);
  }

 private:
  template <class Pick>
  std::vector<double> extreme(std::vector<double> ColumnWorker::*member, double start,
                              const Pick& pick) const {
    std::vector<double> result(shared().size(), start);
    for (const auto& worker : workers()) {
      if (worker) std::ranges::transform(result, *worker.*member, result.begin(), pick);
    }
    return result;
  }
};

}  // namespace

std::unique_ptr<ColumnKernel> make_column_kernel(const Setting& setting, std::span<const double> origin) {
  return std::make_unique<CpuColumnKernel>(origin, setting.threads,
                                           SumLayout{1, origin.size(), Moments::second}.size());
}

engine::Need column_need(std::size_t columns) {
  return {"column sums", (2 * columns + 2) * engine::ExactSums::bytes_per_sum, 4 * columns * sizeof(double)};
}

}  // namespace mixtide::algorithms::cpu
