#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <mixtide/engine/block.hpp>
#include <mixtide/engine/budget.hpp>
#include <mixtide/engine/context.hpp>
#include <mixtide/engine/source.hpp>
#include <mixtide/engine/weights.hpp>

namespace mixtide::engine {

class Balancer;
class BlockCache;
class Pages;

struct DatasetOptions {
  /// What the job's kernels and trainers will hold at their peak. The dataset adds its own needs and the
  /// source's.
  Needs needs = {};
  /// The most blocks that a kernel may be given at once.
  std::size_t batch_blocks = 1;
  /// Whether memory that is left keeps blocks for later passes. Off for jobs of one pass.
  bool cache = true;
  Cut cut = Cut::across_samples;
  /// 0 for default_block_rows(). Other sizes change the results' last bits; they are for tests.
  std::size_t block_rows = 0;
  /// Another view of the same data, to be made a companion. The plan then has buffers that suit both.
  const Source* companion = nullptr;
};

/// A source made ready for passes on a group of ranks: cut into blocks, shared out, and with the job's memory
/// planned and reserved. The source must outlive it. It serves one pass at a time, from any communicator of
/// the group.
class Dataset {
 public:
  /// Collective. Reads no rows, except that a source local to its ranks exchanges those at block boundaries.
  /// It reads all weights once. Throws Error if the budget cannot hold one thread's needs.
  Dataset(Context& context, const Source& source, const DatasetOptions& options = {});
  /// Collective. The DatasetOptions::companion of `main`, which outlives it. Their passes take turns, so it
  /// works within that one's plan, and caches in what memory is still left.
  Dataset(Context& context, const Source& source, const Dataset& main);
  ~Dataset();

  const Source& source() const { return source_; }
  const Catalog& catalog() const { return source_.catalog(); }
  std::uint64_t rows() const { return catalog().rows(); }
  std::size_t columns() const { return catalog().columns(); }
  bool weighted() const { return source_.weights() != nullptr; }
  /// The sum of the rows' weights; their number if they have none.
  double weight() const { return weights_.total; }
  /// What one row is worth, in a threshold that must not depend on the scale of the weights: the least above
  /// 0.
  double unit_weight() const { return weights_.least; }
  const WeightSummary& weight_summary() const { return weights_; }
  const BlockLayout& layout() const { return layout_; }
  /// Where this rank begins a pass, and what it caches. It may change between passes.
  Range my_blocks() const { return my_blocks_; }
  /// Whether other ranks could do this rank's blocks. The same on all.
  bool blocks_can_move() const { return balancer_ != nullptr; }
  /// Collective, after a pass. Fits the ranks' ranges to their speeds, unless some rank has not `allowed` it.
  void rebalance(Communicator& ranks, const Effort& mine, bool allowed);

  /// Threads that compute: fewer than the runtime's if memory is short.
  std::size_t threads() const { return plan_.threads; }
  std::size_t batch_blocks() const { return batch_blocks_; }
  /// How many of my blocks stay in memory once read.
  std::uint64_t cacheable_blocks() const;
  std::uint64_t cached_blocks() const;
  /// What reading a block has taken one thread on average.
  double seconds_per_read() const {
    return read_seconds_ / static_cast<double>(std::max<std::uint64_t>(reads_, 1));
  }

  /// Collective. The given rows, in the given order, row-major, on every rank.
  std::vector<double> gather_rows(Context& context, std::span<const std::uint64_t> rows);

  /// A block with no data.
  Block describe(std::uint64_t block) const;
  bool is_cached(std::uint64_t block) const;
  /// A block, from the cache or else read and checked. `memory` is the caller's buffer, made here if
  /// it is null; `keep_alive` guards a cached block. Thread-safe with one reader per thread.
  /// Without a reader of Source::weights(), it opens one if it must.
  Block load(std::uint64_t block, Reader& reader, std::shared_ptr<Pages>& memory,
             std::shared_ptr<Pages>& keep_alive, Reader* weight_reader = nullptr);

 private:
  void share_out(const Communicator& ranks);
  void prepare(Context& context, bool cache);
  std::size_t block_bytes() const;
  std::size_t bytes_of(std::size_t rows) const;
  /// `source` is the rows or their weights.
  void read_rows(const Source& source, Reader& reader, Range rows, std::span<std::byte> out) const;
  void exchange_boundary_rows(Communicator& ranks, Range local);
  void weigh(Context& context);

  const Source& source_;
  BlockLayout layout_;
  WeightSummary weights_;
  Range my_blocks_;
  std::size_t batch_blocks_;
  Budget::Plan plan_;
  Range borrowed_rows_;  ///< The end of my last block, where other ranks hold it.
  Bytes borrowed_;
  Bytes borrowed_weights_;
  std::unique_ptr<BlockCache> cache_;
  std::unique_ptr<Balancer> balancer_;
  std::atomic<double> read_seconds_ = 0;
  std::atomic<std::uint64_t> reads_ = 0;
};

}  // namespace mixtide::engine
