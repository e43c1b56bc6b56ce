#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include <mixtide/limits.hpp>

#include "format.hpp"

namespace mixtide::io {

ArrayHeader ArrayHeader::of(std::span<const std::uint64_t> shape, Element element) {
  if (shape.empty()) throw Error("it holds a single value, not an array");
  const auto refuse = [&](const std::string& cause) {
    throw Error(fmt::format("its shape is {}, {}", fmt::join(shape, " x "), cause));
  };
  if (shape.size() > 3) refuse("but an array must be rows, rows x columns, or samples x rows x columns");
  ArrayHeader header{.element = element, .stacked = shape.size() == 3};
  header.samples = header.stacked ? shape[0] : 1;
  header.length = shape[header.stacked ? 1 : 0];
  header.columns = shape.size() > 1 ? shape.back() : std::min<std::uint64_t>(header.length, 1);
  if (header.columns > limits::columns) {
    refuse(
        fmt::format("and the limit is {} columns; each row must be one observation, or --feature-axis must "
                    "name the axis of the features",
                    limits::columns));
  }
  if (header.samples > limits::samples) refuse(fmt::format("and the limit is {} samples", limits::samples));
  if (header.length > limits::rows / std::max<std::uint64_t>(header.samples, 1)) {
    refuse(fmt::format("and the limit is {} rows", limits::rows));
  }
  if (header.columns == 0 && header.rows() > 0) refuse("so its rows have no columns");
  return header;
}

void ArrayHeader::plan_windows(std::uint64_t samples_in_tile, std::uint64_t rows_in_tile,
                               std::uint64_t tile_bytes) {
  if (rows() == 0) return;
  tile_samples = std::min(samples_in_tile, samples);
  tile_rows = std::min(rows_in_tile, length);
  limit_windows(std::max<std::uint64_t>(32 << 20, tile_bytes));
}

void ArrayHeader::limit_windows(std::uint64_t most) {
  constexpr std::uint64_t small = 1 << 18;
  const auto units_in_window = [&](std::uint64_t in_tile, std::uint64_t in_all, std::uint64_t unit_bytes) {
    const std::uint64_t parts = (in_tile - 1) / std::max<std::uint64_t>(most / unit_bytes, 1) + 1;
    repeats *= parts;
    if (parts > 1) return (in_tile + parts - 1) / parts;
    return std::min(in_all, in_tile * std::max<std::uint64_t>(small / (in_tile * unit_bytes), 1));
  };
  const std::uint64_t sample_bytes = length * row_bytes();
  if (sample_bytes <= (tile_samples > 1 ? most : small)) {
    repeats = 1;
    window_samples = units_in_window(tile_samples, samples, sample_bytes);
    window_rows = length;
  } else {
    repeats = tile_samples;
    window_samples = 1;
    window_rows = units_in_window(tile_rows, length, row_bytes());
  }
}

Window ArrayHeader::window_of(std::uint64_t row) const {
  // A window that cuts a tile does not reach into the next.
  const auto around = [](std::uint64_t index, std::uint64_t in_window, std::uint64_t in_tile,
                         std::uint64_t in_all) {
    const std::uint64_t period = std::max(in_window, in_tile);
    const std::uint64_t base = index / period * period;
    const std::uint64_t first = base + (index - base) / in_window * in_window;
    return engine::Range{first, std::min({first + in_window, base + period, in_all})};
  };
  return {around(row / length, window_samples, tile_samples, samples),
          around(row % length, window_rows, tile_rows, length)};
}

engine::Range ArrayHeader::rows_of(const Window& window) const {
  return {window.samples.first * length + window.rows.first,
          (window.samples.end - 1) * length + window.rows.end};
}

}  // namespace mixtide::io
