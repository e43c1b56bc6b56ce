#pragma once

#include "axes.hpp"

/// What the formats of N-dimensional arrays have in common.
namespace mixtide::io {

/// Chooses the windows for chunks of this shape, and gives the bytes in one. Throws for an impossible shape.
std::uint64_t plan_chunks(ArrayHeader& header, const Extent& chunk, std::size_t value_bytes);

/// Decodes a window chunk by chunk.
class ChunkDecoder : public Decoder {
 public:
  std::uint64_t parts(const Window& window) const final;
  void decode(const Window& window, std::span<std::byte> out) final;

 private:
  virtual const Extent& chunk_shape() const = 0;
  /// Writes the chunk's values that lie within the window.
  virtual void place(const Box& chunk, const Box& window, std::byte* out) = 0;

  /// The chunks that the window touches, counted in chunks.
  Box grid_of(const Window& window) const;
  std::uint64_t chunks_in_part() const;
};

/// An array whose values follow one another in the file, with its axes in any order.
struct DenseArray {
  /// Throws if the file is too short. The header has an offset if the values are plain rows.
  DenseArray(const File& file, const ArrayHeader& shape, std::uint64_t start, const Extent& strides);

  ArrayHeader header;
  std::uint64_t start;
  Extent strides;
};

/// `file` must outlive it.
std::unique_ptr<Decoder> open_dense(const File& file, const DenseArray& array);

}  // namespace mixtide::io
