#pragma once

#include <functional>
#include <string_view>

#include "file.hpp"
#include "hdf5.hpp"

/// One-dimensional arrays of strings, read in bounded memory. Errors give the cause alone.
namespace mixtide::io {

using TextVisitor = std::function<void(std::string_view)>;

/// These give each string in UTF-8, or return false if the array holds something else.
bool read_npy_texts(const File& file, const TextVisitor& visit);
/// Needs the Lock.
bool read_hdf5_texts(hid_t dataset, const TextVisitor& visit);

}  // namespace mixtide::io
