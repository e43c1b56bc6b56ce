#include "array_decoders.hpp"

#include <algorithm>

namespace mixtide::io {
namespace {

constexpr std::uint64_t dense_piece_bytes = 1 << 17;
/// Reading through a shorter gap is cheaper than a read on either side.
constexpr std::uint64_t dense_gap_bytes = 4096;

class DenseDecoder : public Decoder {
 public:
  DenseDecoder(const File& file, const DenseArray& array) : file_(file), array_(array) {
    const Extent size{header().samples, header().length, header().columns};
    std::ranges::sort(order_, std::greater(),
                      [&](std::size_t axis) { return size[axis] > 1 ? array_.strides[axis] : UINT64_MAX; });
  }

  const ArrayHeader& header() const final { return array_.header; }

  void decode(const Window& window, std::span<std::byte> out) override {
    const Box wanted = Box::of(window, header().columns);
    const auto [slow, middle, fast] = order_;
    const Extent& strides = array_.strides;
    const std::uint64_t room = dense_piece_bytes / value_bytes();
    const auto near = [&](std::size_t axis, std::uint64_t used) {
      return strides[axis] <= used + dense_gap_bytes / value_bytes();
    };
    // A piece is one stretch of the file, or else lines along the fastest axis that are read one by one.
    Extent step{1, 1, 1};
    Extent piece_strides = strides;
    step[fast] = std::min(wanted.size[fast], room);
    const bool whole = near(middle, step[fast]);
    if (!whole) piece_strides[middle] = step[fast];
    step[middle] = std::clamp<std::uint64_t>(room / piece_strides[middle], 1, wanted.size[middle]);
    if (whole && near(slow, step[middle] * strides[middle]))
      step[slow] = std::max<std::uint64_t>(room / strides[slow], 1);

    for (Extent at = wanted.start; at[slow] < wanted.end(slow); at[slow] += step[slow]) {
      for (at[middle] = wanted.start[middle]; at[middle] < wanted.end(middle); at[middle] += step[middle]) {
        for (at[fast] = wanted.start[fast]; at[fast] < wanted.end(fast); at[fast] += step[fast]) {
          const Box piece = Box{at, step}.overlap(wanted);
          read(piece, piece_strides, whole ? 1 : piece.size[middle]);
          copy_overlap({piece, piece_strides, piece_.data()}, wanted, out.data(), value_bytes());
        }
      }
    }
  }

 private:
  std::size_t value_bytes() const { return header().element.bytes(); }

  void read(const Box& piece, const Extent& piece_strides, std::uint64_t lines) {
    std::uint64_t first = 0;
    std::uint64_t span = 1;
    for (const std::size_t axis : order_) {
      first += piece.start[axis] * array_.strides[axis];
      span += (piece.size[axis] - 1) * piece_strides[axis];
    }
    piece_.resize(span * value_bytes());
    const std::uint64_t line_bytes = (lines == 1 ? span : piece.size[order_[2]]) * value_bytes();
    for (std::uint64_t line = 0; line < lines; ++line) {
      file_.read(array_.start + (first + line * array_.strides[order_[1]]) * value_bytes(),
                 std::span(piece_).subspan(line * piece_strides[order_[1]] * value_bytes(), line_bytes));
    }
  }

  const File& file_;
  DenseArray array_;
  std::array<std::size_t, 3> order_{0, 1, 2};  ///< From the slowest axis to the fastest.
  std::vector<std::byte> piece_;
};

}  // namespace

std::uint64_t plan_chunks(ArrayHeader& header, const Extent& chunk, std::size_t value_bytes) {
  std::uint64_t bytes = value_bytes;
  for (const std::uint64_t length : chunk) {
    if (length == 0 || length > (std::uint64_t{1} << 36) / bytes) {
      throw Error("it is damaged: its chunks have an impossible shape");
    }
    bytes *= length;
  }
  header.plan_windows(chunk[0], chunk[1], bytes);
  return bytes;
}

Box ChunkDecoder::grid_of(const Window& window) const {
  const Box wanted = Box::of(window, header().columns);
  Box grid{};
  for (std::size_t axis = 0; axis < grid.size.size(); ++axis) {
    grid.start[axis] = wanted.start[axis] / chunk_shape()[axis];
    grid.size[axis] = (wanted.end(axis) - 1) / chunk_shape()[axis] + 1 - grid.start[axis];
  }
  return grid;
}

std::uint64_t ChunkDecoder::chunks_in_part() const {
  constexpr std::uint64_t part_values = 1 << 16;
  return std::max<std::uint64_t>(part_values / Box{{}, chunk_shape()}.values(), 1);
}

std::uint64_t ChunkDecoder::parts(const Window& window) const {
  return (grid_of(window).values() - 1) / chunks_in_part() + 1;
}

void ChunkDecoder::decode(const Window& window, std::span<std::byte> out) {
  const Box wanted = Box::of(window, header().columns);
  const Box grid = grid_of(window);
  const std::uint64_t end = std::min((window.part + 1) * chunks_in_part(), grid.values());
  for (std::uint64_t number = window.part * chunks_in_part(); number < end; ++number) {
    Box chunk{{}, chunk_shape()};
    for (std::uint64_t axis = chunk.size.size(), rest = number; axis-- > 0; rest /= grid.size[axis]) {
      chunk.start[axis] = (grid.start[axis] + rest % grid.size[axis]) * chunk.size[axis];
    }
    place(chunk, wanted, out.data());
  }
}

DenseArray::DenseArray(const File& file, const ArrayHeader& shape, std::uint64_t first_byte,
                       const Extent& steps)
    : header(shape), start(first_byte), strides(steps) {
  file.require_bytes(start, header.rows() * header.row_bytes());
  if (header.rows() == 0 || is_row_major({header.samples, header.length, header.columns}, strides)) {
    header.offset = start;
    return;
  }
  // Enough values along the fastest axis to be worth a read.
  header.plan_windows(strides[0] < std::max(strides[1], strides[2]) ? 512 : 1, 2048, 0);
  header.decoder_bytes = 2 * dense_piece_bytes;
  header.repeats = 1;
}

std::unique_ptr<Decoder> open_dense(const File& file, const DenseArray& array) {
  return std::make_unique<DenseDecoder>(file, array);
}

}  // namespace mixtide::io
