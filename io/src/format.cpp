#include "format.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include <mixtide/io/inputs.hpp>
#include <mixtide/limits.hpp>

#include "list_file.hpp"
#include "text.hpp"

namespace mixtide::io {

extern const Format hdf5_format, npy_format, audio_format;

std::span<const Format* const> data_formats() {
  static constexpr std::array table = {&hdf5_format, &npy_format, &audio_format};
  return table;
}

std::vector<std::string> input_formats() {
  std::vector<std::string> names;
  for (const Format* format : data_formats()) names.emplace_back(format->name);
  names.emplace_back(plain_list_format);
  names.emplace_back(csv_list_format);
  return names;
}

const Format* format_named(std::string_view name) {
  const auto found = std::ranges::find(data_formats(), name, &Format::name);
  return found == data_formats().end() ? nullptr : *found;
}

const Format* format_of_extension(const std::filesystem::path& file) {
  const std::string extension = lower_case(file.extension());
  for (const Format* format : data_formats()) {
    if (std::ranges::count(format->extensions, extension) > 0) return format;
  }
  return nullptr;
}

const Format* format_of_contents(const File& file) {
  for (const Format* format : data_formats()) {
    if (format->recognises(file)) return format;
  }
  return nullptr;
}

void refuse_archive(const File& file) {
  if (file.text(0, 4) != "PK\x03\x04") return;
  throw Error("it is a zip archive, as .npz and .xlsx files are; save each array as .npy, or a list as CSV");
}

const Format& identify(const File& file, const Format* required) {
  if (file.size() == 0) throw Error("it is empty (0 bytes); write or copy it again");
  const Format* found = format_of_contents(file);
  if (found != nullptr && (required == nullptr || required == found)) return *found;
  refuse_archive(file);
  const Format* expected = required != nullptr ? required : format_of_extension(file.path());
  std::vector<std::string_view> titles;
  for (const Format* format : data_formats()) {
    if (expected == nullptr || expected == format) titles.push_back(format->title);
  }
  throw Error(fmt::format("it is not {}", fmt::join(titles, " or ")));
}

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
    refuse(fmt::format("and the limit is {} columns; each row must be one observation", limits::columns));
  }
  if (header.samples > limits::samples) refuse(fmt::format("and the limit is {} samples", limits::samples));
  if (header.length > limits::rows / std::max<std::uint64_t>(header.samples, 1)) {
    refuse(fmt::format("and the limit is {} rows", limits::rows));
  }
  if (header.columns == 0 && header.rows() > 0) refuse("so its rows have no columns");
  return header;
}

void ArrayHeader::plan_windows(std::uint64_t tile_samples, std::uint64_t tile_rows,
                               std::uint64_t tile_bytes) {
  if (rows() == 0) return;
  constexpr std::uint64_t small = 1 << 18;
  const std::uint64_t most = std::max<std::uint64_t>(32 << 20, tile_bytes);
  const auto units_in_window = [&](std::uint64_t in_tile, std::uint64_t in_all, std::uint64_t unit_bytes) {
    in_tile = std::min(in_tile, in_all);
    const std::uint64_t band_bytes = in_tile * unit_bytes;
    const std::uint64_t parts = (band_bytes + most - 1) / most;
    repeats *= parts;
    if (parts > 1) return (in_tile + parts - 1) / parts;
    return std::min(in_all, in_tile * std::max<std::uint64_t>(small / band_bytes, 1));
  };
  const std::uint64_t sample_bytes = length * row_bytes();
  if (sample_bytes <= (std::min(tile_samples, samples) > 1 ? most : small)) {
    window_samples = units_in_window(tile_samples, samples, sample_bytes);
    window_rows = length;
  } else {
    repeats = std::min(tile_samples, samples);
    window_rows = units_in_window(tile_rows, length, row_bytes());
  }
}

Window ArrayHeader::window_of(std::uint64_t row) const {
  const std::uint64_t sample = row / length / window_samples * window_samples;
  const std::uint64_t first = row % length / window_rows * window_rows;
  return {{sample, std::min(sample + window_samples, samples)},
          {first, std::min(first + window_rows, length)}};
}

}  // namespace mixtide::io
