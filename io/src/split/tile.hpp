#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include <mixtide/engine/row_picker.hpp>
#include <mixtide/io/split_files.hpp>

#include "stored_type.hpp"

namespace mixtide::io {

/// How a split is cut up. It follows from the shape of the data alone, because a shuffle's order depends on
/// it.
///
/// The source is read in tiles. To shuffle, each tile's rows are dealt out in random order to the buckets,
/// which are runs of an output no longer than a tile. Each bucket is then shuffled in place. So every bucket
/// has its share of every tile, however the source is sorted. Without shuffling, an output is one bucket.
struct Tiling {
  explicit Tiling(const SplitSpec& spec);

  std::uint64_t tiles_in(std::uint64_t count) const { return (count + rows - 1) / rows; }
  engine::Range tile(std::uint64_t index, std::uint64_t count) const {
    return {index * rows, std::min((index + 1) * rows, count)};
  }
  std::uint64_t buckets(std::size_t part) const { return spec.shuffle ? tiles_in(part_rows(part)) : 1; }
  engine::Range bucket(std::size_t part, std::uint64_t index) const;
  std::uint64_t part_rows(std::size_t part) const { return spec.parts[part].rows->catalog().rows(); }
  /// What a Tile holds.
  std::uint64_t bytes() const;

  const SplitSpec& spec;
  const engine::View& view;  ///< Either part, for what they share.
  const StoredType& type;
  std::size_t row_bytes;  ///< As written.
  std::uint64_t rows;     ///< In a tile.
  std::uint64_t rows_in_a_write;
};

/// Where a written file keeps its two arrays.
struct SplitOffsets {
  std::uint64_t data = 0;
  std::uint64_t index = 0;
};

/// One thread's rows. Checksums add up over rows, in any order.
class Tile {
 public:
  explicit Tile(const Tiling& tiling);

  /// Reads a tile of the source, and returns the checksum of each part's rows.
  std::array<std::uint64_t, 2> deal(std::uint64_t tile, std::span<SharedFile* const, 2> files);
  void shuffle(std::size_t part, std::uint64_t bucket, SharedFile& file);
  std::uint64_t checksum(const File& file, SplitOffsets offsets, engine::Range rows);

 private:
  void read_source(const std::array<engine::Range, 2>& part_rows);
  void hold(std::uint64_t rows);
  std::uint64_t checksum(std::size_t place) const;
  /// Writes every `step`-th of `places`, from `first` on.
  void write(SharedFile& file, std::uint64_t first, std::span<const std::uint32_t> places, std::size_t step,
             bool for_good);

  const Tiling& tiling_;
  engine::RowPicker picker_;
  engine::Bytes values_;
  std::vector<std::uint64_t> numbers_;  ///< Of each row in the source.
  std::vector<std::uint64_t> numbers_by_part_;
  std::vector<std::uint32_t> places_;  ///< Of rows in the tile: the first part's, then the second's.
  engine::Bytes values_out_;
  std::vector<std::uint64_t> numbers_out_;
};

}  // namespace mixtide::io
