#pragma once

#include <array>

#include "format.hpp"
#include "hdf5.hpp"
#include "hdf5_filters.hpp"

namespace mixtide::io::hdf5 {

/// Samples, rows, columns.
using Extent = std::array<std::uint64_t, 3>;

/// How a dataset is stored.
struct Layout {
  ArrayHeader header;
  std::size_t axes = 0;
  Extent chunk = {};            ///< The whole array if it has no chunks.
  bool own_decoding = false;    ///< It has chunks, and Unfilter can decode them.
  std::vector<Filter> filters;  ///< In the order in which they were applied.
};

/// Whether it is an array of numbers. Needs the Lock.
bool is_numeric_array(hid_t dataset);

/// Throws unless the dataset, which was opened through `file`, can be read as rows. Needs the Lock.
Layout layout_of(const File& file, hid_t dataset);

/// Takes the Lock itself, and only to fetch chunks if Layout::own_decoding.
std::unique_ptr<Decoder> open_decoder(const File& file, const std::string& name);

}  // namespace mixtide::io::hdf5
