#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include <mixtide/engine/batch_plan.hpp>
#include <mixtide/engine/pass.hpp>

namespace mixtide::engine {

struct FeedOptions {
  /// Whether the source keeps what it has decoded, so that a block is best read whole the first time.
  bool source_keeps_rows = false;
  /// Whether kernels want whole blocks, as a GPU does. It changes the results' last bits.
  bool whole_blocks = false;
};

/// Brings batches of a dataset's rows to kernels, between that dataset's passes. Runs are copied from its
/// cache, which fills as they touch its blocks, or else read. Every rank must be able to read every row.
class BatchFeed {
 public:
  /// Beyond the dataset's own needs.
  static Need need(const Catalog& catalog, std::size_t block_rows);

  /// The dataset outlives it.
  BatchFeed(Dataset& data, const FeedOptions& options);

  /// Collective. The kernel's sums over one batch. The batch is cut into blocks by its size alone, so the
  /// sums do not depend on ranks or threads. Their indices follow on from the dataset's last.
  ExactSums reduce(Context& context, const BatchPlan& plan, std::uint64_t batch, SumKernel& kernel);

  /// One batch as a single sample, with its weights, for a companion dataset. This feed outlives it.
  std::unique_ptr<Source> source_of(const BatchPlan& plan, std::uint64_t batch);

 private:
  class Gatherer;
  class BatchSource;
  struct Buffer {
    Bytes rows;
    std::vector<double> weights;
  };

  std::size_t block_rows_for(std::uint64_t batch_rows) const;
  /// Thread-safe. True once for each block that will be kept if it is read whole.
  bool claim_whole(std::uint64_t block);

  Dataset& data_;
  FeedOptions options_;
  std::vector<std::atomic<std::uint64_t>> claimed_;  ///< A bit for each block.
  std::vector<Buffer> buffers_;                      ///< One for each thread.
};

}  // namespace mixtide::engine
