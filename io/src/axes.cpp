#include "axes.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

namespace mixtide::io {
namespace {

/// A constant size turns each copy into one instruction.
template <class Copy>
void with_constant_size(std::size_t bytes, const Copy& copy) {
  if (bytes == 4) return copy(std::integral_constant<std::size_t, 4>());
  if (bytes == 8) return copy(std::integral_constant<std::size_t, 8>());
  if (bytes == 16) return copy(std::integral_constant<std::size_t, 16>());
  copy(bytes);
}

/// The steps are in bytes.
struct BoxCopy {
  Extent size;
  const std::byte* in;
  Extent in_step;
  std::byte* out;
  Extent out_step;

  void by_rows(std::size_t row_bytes) const {
    with_constant_size(row_bytes, [*this](auto bytes) {
      for (std::uint64_t sample = 0; sample < size[0]; ++sample) {
        for (std::uint64_t row = 0; row < size[1]; ++row) {
          std::memcpy(out + sample * out_step[0] + row * out_step[1],
                      in + sample * in_step[0] + row * in_step[1], bytes);
        }
      }
    });
  }

  /// Takes a few neighbours along the source's fastest axis at a time, so that both sides use whole cache
  /// lines.
  void by_values(std::size_t value_bytes) const {
    constexpr std::uint64_t neighbours = 16;
    const std::size_t fast = size[0] > 1 && in_step[0] < in_step[1] ? 0 : 1;
    with_constant_size(value_bytes, [*this, fast, slow = 1 - fast](auto bytes) {
      const std::uint64_t from_step = in_step[fast];
      const std::uint64_t to_step = out_step[fast];
      for (std::uint64_t outer = 0; outer < size[slow]; ++outer) {
        for (std::uint64_t first = 0; first < size[fast]; first += neighbours) {
          const std::uint64_t count = std::min(size[fast] - first, std::uint64_t{neighbours});
          for (std::uint64_t column = 0; column < size[2]; ++column) {
            const std::byte* from = in + outer * in_step[slow] + first * from_step + column * in_step[2];
            std::byte* to = out + outer * out_step[slow] + first * to_step + column * bytes;
            for (std::uint64_t i = 0; i < count; ++i)
              std::memcpy(to + i * to_step, from + i * from_step, bytes);
          }
        }
      }
    });
  }
};

}  // namespace

Axes::Axes(Figures shape, int feature_axis, bool reversed)
    : rank_(shape.size()), shape_(shape.begin(), shape.end()) {
  if (reversed) std::ranges::reverse(shape_);
  if (rank_ == 0 || rank_ > 3) header({});  // Throws.
  const auto rank = static_cast<int>(rank_);
  const int axis = feature_axis < 0 ? feature_axis + rank : feature_axis;
  if (rank == 1 && shape_[0] == 0) {  // Programs save a sample without rows so.
    places_[1] = 0;
  } else if (axis < 0 || axis >= rank || (rank == 3 && axis == 0)) {
    throw Error(fmt::format("its shape is {}, so --feature-axis cannot be {}: axes count from 0{}",
                            fmt::join(shape_, " x "), feature_axis,
                            rank == 3 ? ", and the first holds the samples" : ""));
  } else if (rank == 1) {
    places_[feature_axis == 0 ? 2 : 1] = 0;
    if (feature_axis == 0) shape_.insert(shape_.begin(), 1);
  } else {
    places_ = {rank == 3 ? 0 : none, rank_ - 2, rank_ - 1};
    if (axis != rank - 1) {
      std::swap(places_[1], places_[2]);
      std::swap(shape_[rank_ - 2], shape_[rank_ - 1]);
    }
  }
  for (std::size_t& place : places_) place = reversed && place != none ? rank_ - 1 - place : place;
  header({});
}

Extent Axes::extent(Figures stored, std::uint64_t absent) const {
  Extent result{};
  std::ranges::transform(places_, result.begin(),
                         [&](std::size_t place) { return place == none ? absent : stored[place]; });
  return result;
}

std::vector<std::uint64_t> Axes::stored(const Extent& extent) const {
  std::vector<std::uint64_t> result(rank_);
  for (std::size_t axis = 0; axis < extent.size(); ++axis) {
    if (places_[axis] != none) result[places_[axis]] = extent[axis];
  }
  return result;
}

Extent Axes::strides(const Extent& size, Figures order) const {
  std::vector<std::uint64_t> figures = stored(size);
  std::uint64_t stride = 1;
  for (std::size_t i = rank_; i-- > 0;) {
    const std::uint64_t length = std::exchange(figures[order.empty() ? i : order[i]], stride);
    stride *= length;
  }
  return extent(figures, stride);
}

bool is_row_major(const Extent& size, const Extent& strides) {
  return (size[2] <= 1 || strides[2] == 1) && (size[1] <= 1 || strides[1] == size[2]) &&
         (size[0] <= 1 || strides[0] == size[1] * size[2]);
}

Box Box::overlap(const Box& other) const {
  Box common{};
  for (std::size_t axis = 0; axis < start.size(); ++axis) {
    common.start[axis] = std::max(start[axis], other.start[axis]);
    common.size[axis] = std::min(end(axis), other.end(axis)) - common.start[axis];
  }
  return common;
}

void copy_overlap(const StridedValues& from, const Box& window, std::byte* out, std::size_t value_bytes) {
  const Box part = from.box.overlap(window);
  BoxCopy copy{part.size, from.data, {}, out, {window.size[1] * window.size[2], window.size[2], 1}};
  for (std::size_t axis = 0; axis < part.size.size(); ++axis) {
    copy.in_step[axis] = from.strides[axis] * value_bytes;
    copy.out_step[axis] *= value_bytes;
    copy.in += (part.start[axis] - from.box.start[axis]) * copy.in_step[axis];
    copy.out += (part.start[axis] - window.start[axis]) * copy.out_step[axis];
  }
  if (from.strides[2] == 1) {
    copy.by_rows(part.size[2] * value_bytes);
  } else {
    copy.by_values(value_bytes);
  }
}

}  // namespace mixtide::io
