#include "src/row_shares.hpp"

#include <map>
#include <mutex>

#include <mixtide/engine/unit_rows.hpp>

#include "src/matrices.hpp"

namespace mixtide::algorithms {
namespace {

/// Keeps each block's shares until its scores come, which may be later and on another thread. It claims to
/// hold no block, since it must see them.
class SharesKernel : public engine::SumKernel {
 public:
  SharesKernel(const Workspace& work, const Matrix& centres, WeightedSink sink)
      : data_(work.data),
        kernel_(work.kernels.nearest(centres, [this, sink = std::move(sink)](const RowScores& rows) {
          sink(rows, take(rows.first_row));
        })) {}

  bool keeps_blocks() const override { return kernel_->keeps_blocks(); }
  void process(std::size_t worker, std::span<const engine::Block> batch) override {
    for (const engine::Block& block : batch) {
      std::vector<double> shares = shares_of_rows(data_, block);
      const std::lock_guard lock(mutex_);
      waiting_[block.first_row] = std::move(shares);
    }
    kernel_->process(worker, batch);
  }
  void finish() override { kernel_->finish(); }
  engine::ExactSums reduce(engine::Communicator& ranks) override { return kernel_->reduce(ranks); }

 private:
  std::vector<double> take(std::uint64_t first_row) {
    const std::lock_guard lock(mutex_);
    return std::move(waiting_.extract(first_row).mapped());
  }

  const engine::Dataset& data_;
  std::mutex mutex_;
  std::map<std::uint64_t, std::vector<double>> waiting_;
  std::unique_ptr<engine::SumKernel> kernel_;
};

}  // namespace

std::vector<double> shares_of_rows(const engine::Dataset& data, const engine::Block& block) {
  std::vector<double> shares;
  if (block.weights != nullptr) shares.assign(block.weights, block.weights + block.rows);
  if (!engine::has_unit_rows(data.source())) return shares;
  const std::span values(static_cast<const double*>(block.data), block.rows * block.columns);
  for (std::size_t row = 0; row < block.rows; ++row) {
    if (!all_zero(values.subspan(row * block.columns, block.columns))) continue;
    shares.resize(block.rows, 1);
    shares[row] = 0;
  }
  return shares;
}

std::unique_ptr<engine::SumKernel> nearest_with_weights(const Workspace& work, const Matrix& centres,
                                                        WeightedSink sink) {
  if (work.data.weighted() || engine::has_unit_rows(work.data.source()))
    return std::make_unique<SharesKernel>(work, centres, std::move(sink));
  return work.kernels.nearest(centres, [sink = std::move(sink)](const RowScores& rows) { sink(rows, {}); });
}

}  // namespace mixtide::algorithms
