#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <mixtide/engine/archive.hpp>
#include <mixtide/engine/catalog.hpp>

namespace mixtide::engine {

/// Consecutive rows exactly as stored, row-major and dense, all finite and within limits::magnitude.
struct Block {
  std::uint64_t index = 0;
  std::uint64_t first_row = 0;
  std::size_t rows = 0;
  std::size_t columns = 0;
  ElementType type = ElementType::float64;
  const void* data = nullptr;  ///< Null if the kernel said that it holds this block.
  /// One for each row, finite and not negative. Null if rows have no weights, or if `data` is null.
  const double* weights = nullptr;

  std::size_t bytes() const { return rows * columns * element_bytes(type); }

  /// Calls `visitor` with the values as `const float*` or `const double*`.
  template <class Visitor>
  decltype(auto) visit(Visitor&& visitor) const {
    if (type == ElementType::float32) return visitor(static_cast<const float*>(data));
    return visitor(static_cast<const double*>(data));
  }
};

/// Rows in a block: a power of two from 256 to 4,096. It follows from the width alone, never from memory,
/// threads, ranks or files, because a block is the unit of floating-point rounding.
std::size_t default_block_rows(std::size_t columns);

enum class Cut {
  across_samples,  ///< Equal blocks that cross and cut samples: for sums over all rows and outputs per row.
  within_samples   ///< Each sample cut from its own first row, and kept on one rank: for outputs per sample.
};

/// Which rows each block holds and which rank it falls to. The catalog must outlive it.
class BlockLayout {
 public:
  BlockLayout(const Catalog& catalog, Cut cut, std::size_t block_rows);

  std::size_t block_rows() const { return block_rows_; }
  std::uint64_t blocks() const { return blocks_; }
  Range rows_of(std::uint64_t block) const;
  /// The number of rows, for the block after the last.
  std::uint64_t first_row(std::uint64_t block) const {
    return block < blocks_ ? rows_of(block).first : catalog_.rows();
  }
  /// The first block from this one on at which a rank's share may begin.
  std::uint64_t first_cut_from(std::uint64_t block) const { return first_block_from(first_row(block)); }
  std::uint64_t block_of(std::uint64_t row) const;
  /// The blocks that start within `rows`; when cut within samples, those of the samples that do.
  Range blocks_starting_in(Range rows) const;
  /// A contiguous share with about the same number of rows for every rank.
  Range share(int rank, int ranks) const;

 private:
  std::uint64_t first_block_from(std::uint64_t row) const;
  std::uint64_t pieces(std::uint64_t rows) const { return (rows + block_rows_ - 1) / block_rows_; }

  const Catalog& catalog_;
  Cut cut_;
  std::size_t block_rows_;
  std::uint64_t blocks_ = 0;
  std::vector<std::uint64_t> entry_first_block_;
};

/// A set of blocks, as sorted ranges that do not touch.
class BlockSet {
 public:
  void insert(Range blocks);
  /// The first run within `blocks` that is not in the set; empty if there is none.
  Range first_gap(Range blocks) const;
  std::span<const Range> ranges() const { return ranges_; }
  void transfer(Archive& archive) { archive(ranges_); }

 private:
  std::vector<Range> ranges_;
};

}  // namespace mixtide::engine
