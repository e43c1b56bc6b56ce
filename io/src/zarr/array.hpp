#pragma once

#include <filesystem>

#include "axes.hpp"
#include "metadata.hpp"

namespace mixtide::io::zarr {

/// An array, seen as rows.
struct Array {
  /// From the file of its metadata.
  Array(const File& file, int feature_axis);

  /// The file that holds the chunk which starts here.
  std::filesystem::path file_of(const Extent& start) const;
  /// A hash of the stamps of its metadata and its chunks; of some thousands of them if it has more.
  std::uint32_t stamp() const;

  std::filesystem::path metadata_file;
  std::uint32_t metadata_stamp;
  Metadata metadata;
  Axes axes;
  ArrayHeader header;
  Extent chunk;
  Extent shard;  ///< What one file holds: a chunk, if there are no shards.
  std::uint64_t chunk_bytes = 0;
  std::uint64_t index_bytes = 0;  ///< Of a shard, without its checksum.
};

std::unique_ptr<Decoder> open_decoder(Array array);

}  // namespace mixtide::io::zarr
