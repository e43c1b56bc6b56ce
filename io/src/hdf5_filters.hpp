#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

struct libdeflate_decompressor;

namespace mixtide::io::hdf5 {

struct Filter {
  int id = 0;
  unsigned parameter = 0;  ///< The first, which for shuffle is the size of a value.
};

/// Undoes gzip, LZF, shuffle and Fletcher-32 without the HDF5 library, and so without its lock.
class Unfilter {
 public:
  static bool knows(int id);
  /// The most that a chunk takes as stored, or between two filters. Two such buffers are held.
  static std::uint64_t capacity(std::uint64_t chunk_bytes) { return chunk_bytes + chunk_bytes / 7 + 1024; }

  Unfilter(std::vector<Filter> filters, std::size_t chunk_bytes);

  /// Where to put the next chunk as stored.
  std::span<std::byte> input(std::size_t stored_bytes);
  /// That chunk's values. Bit i of `skipped` is set if filter i was not applied to it.
  std::span<const std::byte> run(std::uint32_t skipped);

 private:
  void undo(const Filter& filter);

  std::vector<Filter> filters_;
  std::size_t chunk_bytes_;
  std::vector<std::byte> current_;
  std::vector<std::byte> spare_;
  std::size_t size_ = 0;
  std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater_;
};

}  // namespace mixtide::io::hdf5
