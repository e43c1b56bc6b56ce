#include "format.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include <mixtide/io/inputs.hpp>
#include <mixtide/limits.hpp>

#include "list_file.hpp"
#include "text.hpp"
#include "zarr/store.hpp"

namespace mixtide::io {

extern const Format audio_format, hdf5_format, htk_format, kaldi_format, matlab_format, npy_format,
    table_format, zarr_format;

std::span<const Format* const> data_formats() {
  // The first that recognises a file has it, so those with the vaguest signs come last.
  static constexpr std::array table = {&zarr_format,  &matlab_format, &hdf5_format, &npy_format,
                                       &audio_format, &kaldi_format,  &htk_format,  &table_format};
  return table;
}

std::vector<std::string> input_formats() {
  std::vector<std::string> names;
  for (const Format* format : data_formats()) names.emplace_back(format->name);
  names.emplace_back(plain_list_format);
  names.emplace_back(csv_list_format);
  names.emplace_back(script_format);
  return names;
}

const Format* format_named(std::string_view name) {
  const auto found = std::ranges::find(data_formats(), name, &Format::name);
  return found == data_formats().end() ? nullptr : *found;
}

bool Format::has_extension(const std::filesystem::path& file) const {
  return std::ranges::count(extensions, lower_case(file.extension())) > 0;
}

const Format* format_of_extension(const std::filesystem::path& file) {
  const std::string extension = lower_case(file.extension());
  for (const Format* format : data_formats()) {
    if (!format->like_a_list && std::ranges::count(format->extensions, extension) > 0) return format;
  }
  return nullptr;
}

const Format* format_of_contents(const File& file) {
  for (const Format* format : data_formats()) {
    if (format->recognises(file)) return format;
  }
  return nullptr;
}

File open_data(const std::filesystem::path& path) {
  try {
    return File(path);
  } catch (const Error&) {
    std::error_code ignored;
    if (!std::filesystem::is_directory(path, ignored)) throw;
    if (const auto metadata = zarr::metadata_in(path)) return File(*metadata);
    throw Error("it is a folder, not a file, and lacks the zarr.json, .zarray or .zgroup of a Zarr store");
  }
}

void refuse_archive(const File& file) {
  const std::string start = file.text(0, 4);
  if (start.starts_with("\x1f\x8b")) throw Error("it is compressed with gzip; unpack it with gunzip");
  if (start != "PK\x03\x04") return;
  throw Error(
      "it is a zip archive, as .npz and .xlsx files are; save each array as .npy or a sheet as CSV, or "
      "unpack it");
}

const Format& identify(const File& file, const Format* required) {
  if (file.size() == 0) throw Error("it is empty (0 bytes); write or copy it again");
  if (required != nullptr && required->recognises(file)) return *required;
  const Format* found = required == nullptr ? format_of_contents(file) : nullptr;
  const Format* expected = required != nullptr ? required : format_of_extension(file.path());
  if (found != nullptr && (expected == nullptr || !found->like_a_list)) return *found;
  refuse_archive(file);
  // Its reader can tell which line is at fault.
  if (expected == nullptr ? table_format.has_extension(file.path()) : expected == &table_format)
    return table_format;
  if (expected != nullptr) throw Error(fmt::format("it is not {}", expected->title));
  throw Error("it is not an HDF5 file, a NumPy .npy file, or in any other format that --format names");
}

void Selection::require_rows_as_stored() const {
  if (feature_axis == -1 || feature_axis == 1) return;
  throw Error(fmt::format("--feature-axis cannot be {}, since this format has an observation in each row",
                          feature_axis));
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
