#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include <mixtide/mixtide.hpp>

/// Passes of your own. Unlike <mixtide/mixtide.hpp>, this interface may change in any release.
namespace mixtide::experimental {

/// Consecutive rows of the input, all finite. Where blocks begin depends only on the number of columns.
struct Block {
  std::uint64_t first_row = 0;
  std::size_t rows = 0;
  std::size_t columns = 0;
  std::span<const double> values;  ///< Row-major; valid during the call.

  std::span<const double> row(std::size_t index) const { return values.subspan(index * columns, columns); }
};

struct Pass {
  std::string name = "pass";  ///< For progress, the graph and the trace.
  /// How many sums there are for data of this width.
  std::function<std::size_t(std::size_t columns)> sums;
  /// Adds a block's share to `terms`, which start at zero. It runs on all ranks and threads at once. If it
  /// depends on the block alone, the totals have the same bits for any ranks, threads and memory.
  std::function<void(const Block& block, std::span<double> terms)> accumulate;
  /// If given, hears the totals on every rank; true, which all ranks must agree on, runs the pass again.
  std::function<bool(std::span<const double> totals)> repeat = {};
  std::uint64_t bytes_per_thread = 0;  ///< What `accumulate` allocates, for the memory plan.
};

struct PassResult {
  std::vector<double> totals;  ///< Over all blocks, in the last pass.
  Report report;
};

/// A call like the session's own. An exception from `pass` on any rank is thrown on all.
PassResult run_pass(Session& session, const Input& input, const Pass& pass, const RunOptions& run = {});

}  // namespace mixtide::experimental
