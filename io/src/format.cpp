#include "format.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include <mixtide/io/inputs.hpp>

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

}  // namespace mixtide::io
