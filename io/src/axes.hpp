#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "format.hpp"

namespace mixtide::io {

/// A figure each for samples, rows and columns.
using Extent = std::array<std::uint64_t, 3>;

/// Which axis of a stored array holds its samples, which its rows and which its columns.
class Axes {
 public:
  using Figures = std::span<const std::uint64_t>;

  Axes() = default;
  /// With `reversed`, the user sees and numbers the axes in the opposite order. Throws if there is no such
  /// feature axis, or if the shape is not one of rows or is past the limits.
  Axes(Figures shape, int feature_axis, bool reversed = false);

  ArrayHeader header(Element element) const { return ArrayHeader::of(shape_, element); }
  std::size_t rank() const { return rank_; }

  /// From one figure for each stored axis. An axis that the array lacks gets `absent`.
  Extent extent(Figures stored, std::uint64_t absent = 1) const;
  std::vector<std::uint64_t> stored(const Extent& extent) const;
  /// In values, for a dense box of this size. `order` lists the stored axes from the slowest to the fastest;
  /// if it is empty, they are in their own order.
  Extent strides(const Extent& size, Figures order = {}) const;

 private:
  static constexpr std::size_t none = 3;

  std::size_t rank_ = 0;
  std::array<std::size_t, 3> places_{none, none, none};
  std::vector<std::uint64_t> shape_;  ///< With the columns last.
};

/// Whether values with these strides lie as dense rows.
bool is_row_major(const Extent& size, const Extent& strides);

struct Box {
  Extent start;
  Extent size;

  static Box of(const Window& window, std::uint64_t columns) {
    return {{window.samples.first, window.rows.first, 0},
            {window.samples.size(), window.rows.size(), columns}};
  }
  std::uint64_t end(std::size_t axis) const { return start[axis] + size[axis]; }
  std::uint64_t values() const { return size[0] * size[1] * size[2]; }
  /// The two must have a value in common.
  Box overlap(const Box& other) const;
};

/// The values of a box in memory.
struct StridedValues {
  Box box;
  Extent strides;  ///< In values. With all 0, one value stands for the whole box.
  const std::byte* data;
};

/// Copies what lies within `window` to its place in `out`, which holds that in row-major order.
void copy_overlap(const StridedValues& from, const Box& window, std::byte* out, std::size_t value_bytes);

}  // namespace mixtide::io
