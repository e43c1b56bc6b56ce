#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "codecs.hpp"
#include "elements.hpp"
#include "file.hpp"

namespace mixtide::io::zarr {

/// A folder is an array or a group if it holds one of these.
inline constexpr std::array<std::string_view, 3> metadata_names = {"zarr.json", ".zarray", ".zgroup"};

/// Many chunks in one file, with an index of their places.
struct Sharding {
  std::vector<std::uint64_t> shape;
  bool index_first = false;
  bool index_big_endian = false;
  std::vector<Codec> index_codecs;  ///< A checksum, or none.
};

/// An array of either version. Shapes have a figure for each stored axis.
struct Metadata {
  std::vector<std::uint64_t> shape;
  std::vector<std::uint64_t> chunk;
  std::vector<std::uint64_t> order;  ///< The axes within a chunk, from the slowest to the fastest.
  Element element;
  std::array<std::byte, 8> fill{};  ///< As a value is stored.
  std::vector<Codec> codecs;
  std::optional<Sharding> sharding;
  bool prefixed_keys = false;  ///< They begin with "c".
  char separator = '.';
  std::vector<std::string> column_names;
  std::string doubt;  ///< See Annex.

  /// The name of the file that holds the chunk, or the shard, at this place in the grid.
  std::string key(const std::vector<std::uint64_t>& place) const;
};

enum class Node { group, numbers, other_array };

/// These take a file with one of the metadata_names.
Node node_of(const File& file);
Metadata read_metadata(const File& file);

}  // namespace mixtide::io::zarr
