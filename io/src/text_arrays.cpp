#include "text_arrays.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <memory>

namespace mixtide::io {

bool read_hdf5_texts(hid_t dataset, const TextVisitor& visit) {
  const hdf5::Handle type(H5Dget_type(dataset));
  if (H5Tget_class(type) != H5T_STRING) return false;
  const hdf5::Shape shape = hdf5::shape_of(dataset);
  if (shape.empty() ||
      std::any_of(shape.begin() + 1, shape.end(), [](std::uint64_t size) { return size != 1; }))
    throw Error(fmt::format("its shape is ({}), but it must be a list of strings", fmt::join(shape, ", ")));
  const bool variable = H5Tis_variable_str(type) > 0;
  const std::size_t length = variable ? sizeof(char*) : H5Tget_size(type);
  if (length == 0 || length > 1 << 16) throw Error(fmt::format("its strings have {} bytes each", length));
  const std::uint64_t step = variable ? 4096 : (1 << 18) / length;
  const hdf5::Handle space(H5Dget_space(dataset));
  hdf5::Shape start(shape.size());
  hdf5::Shape part = shape;
  for (; start[0] < shape[0]; start[0] += step) {
    part[0] = std::min(step, shape[0] - start[0]);
    hdf5::select(space, start, part);
    std::string piece(part[0] * length, '\0');
    hdf5::check(H5Dread(dataset, type, hdf5::make_space(part), space, H5P_DEFAULT, piece.data()));
    std::vector<std::unique_ptr<char, decltype(&H5free_memory)>> owned;
    for (std::size_t at = 0; variable && at < piece.size(); at += length) {
      char* text = nullptr;
      std::memcpy(static_cast<void*>(&text), &piece[at], length);
      owned.emplace_back(text, &H5free_memory);
    }
    for (const auto& text : owned) visit(text ? text.get() : "");
    for (std::size_t at = 0; !variable && at < piece.size(); at += length)
      visit({&piece[at], ::strnlen(&piece[at], length)});
  }
  return true;
}

}  // namespace mixtide::io
