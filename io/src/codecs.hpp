#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

struct libdeflate_decompressor;
struct ZSTD_DCtx_s;

namespace mixtide::io {

/// One step that turned a chunk's bytes into others: an HDF5 filter or a Zarr codec.
struct Codec {
  enum class Kind : std::uint8_t { zlib, gzip, zstd, blosc, lzf, shuffle, fletcher32, crc32c };
  Kind kind = Kind::zlib;
  std::uint64_t value_bytes = 1;  ///< For shuffle.
};

[[noreturn]] void refuse_chunk(const std::string& cause);

/// Undoes codecs in buffers whose size follows from the chunk's shape, whatever its bytes claim.
class ChunkCodecs {
 public:
  /// The most that a chunk takes as stored, or between two codecs.
  static std::uint64_t capacity(std::uint64_t chunk_bytes) { return chunk_bytes + chunk_bytes / 7 + 1024; }
  static std::uint64_t bytes_held(std::span<const Codec> codecs, std::uint64_t chunk_bytes);

  /// `codecs` are in the order in which they were applied.
  ChunkCodecs(std::vector<Codec> codecs, std::size_t chunk_bytes);

  /// Where to put the next chunk as stored.
  std::span<std::byte> input(std::uint64_t stored_bytes);
  /// That chunk's values. Bit i of `skipped` is set if codec i was not applied to it.
  std::span<const std::byte> run(std::uint32_t skipped = 0);

 private:
  void undo(const Codec& codec);
  std::size_t inflate(Codec::Kind kind);
  std::size_t unzstd();
  std::size_t unblosc();

  std::vector<Codec> codecs_;
  std::size_t chunk_bytes_;
  std::vector<std::byte> current_;
  std::vector<std::byte> spare_;
  std::size_t size_ = 0;
  std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater_;
  std::unique_ptr<ZSTD_DCtx_s, std::size_t (*)(ZSTD_DCtx_s*)> zstd_;
};

}  // namespace mixtide::io
