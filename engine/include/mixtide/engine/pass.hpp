#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include <mixtide/engine/block.hpp>
#include <mixtide/engine/context.hpp>
#include <mixtide/engine/dataset.hpp>
#include <mixtide/engine/exact_sums.hpp>

namespace mixtide::engine {

/// The computing half of a pass. Blocks arrive in any order and any grouping, so what is made of a block must
/// depend on that block alone. A kernel that maps rows writes to offsets that follow from Block::first_row;
/// one that maps samples runs on a dataset cut within samples; one that reduces is a SumKernel.
class Kernel {
 public:
  virtual ~Kernel() = default;
  /// True if the kernel has its own copy of the block, which then is not read. Thread-safe.
  virtual bool holds(std::uint64_t /*block*/) const { return false; }
  /// True if such copies last from pass to pass. The ranks' ranges then stay as they are.
  virtual bool keeps_blocks() const { return false; }
  /// Takes up to Dataset::batch_blocks() consecutive blocks, valid during the call. Calls run side by side,
  /// each with its own `worker` below Dataset::threads().
  virtual void process(std::size_t worker, std::span<const Block> batch) = 0;
  /// Called once after the last batch, to wait for work that process() only started.
  virtual void finish() {}
};

/// A kernel that owns an accumulator, wherever that lives.
class SumKernel : public Kernel {
 public:
  /// Collective, once. The sums over all blocks that the group's kernels processed.
  virtual ExactSums reduce(Communicator& ranks) = 0;
};

struct Pass {
  std::string label;              ///< For progress and traces.
  std::uint64_t passes_left = 0;  ///< See Progress.
  /// Makes this one part of a pass. The set is the same on all ranks: its blocks are skipped, and those that
  /// any rank processes are added. With the kernels' sums it is the whole state of a paused pass.
  /// A cancellation then pauses the pass instead of throwing.
  BlockSet* finished = nullptr;
  /// With `finished`: asked often, from any thread. Once it is true on any rank, all ranks finish the blocks
  /// they have begun and return. Unless cancelled, at least one block gets done.
  std::function<bool()> pause = {};
};

/// Collective. Gives each block to one rank's kernel, reading ahead while it computes. A rank begins with
/// Dataset::my_blocks() and then helps slower ones, so a kernel may get any block. An error
/// or a cancellation on any rank stops all ranks at their next block, and all throw it.
void run_pass(Context& context, Dataset& data, const Pass& pass, Kernel& kernel);

/// Collective. run_pass for a function of (worker, block).
void for_each_block(Context& context, Dataset& data, const Pass& pass,
                    const std::function<void(std::size_t, const Block&)>& visit);

/// Collective. run_pass, then the kernel's sums over all ranks.
ExactSums reduce_blocks(Context& context, Dataset& data, const Pass& pass, SumKernel& kernel);

}  // namespace mixtide::engine
