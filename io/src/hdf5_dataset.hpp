#pragma once

#include <optional>

#include "array_decoders.hpp"
#include "codecs.hpp"
#include "hdf5.hpp"

namespace mixtide::io::hdf5 {

/// How a dataset is stored.
struct Layout {
  Axes axes;
  ArrayHeader header;
  std::optional<DenseArray> dense;  ///< If it can be read without the library.
  Extent chunk = {};                ///< The whole array if it has no chunks.
  bool own_decoding = false;        ///< It has chunks, and `codecs` are all its filters.
  std::vector<Codec> codecs;
};

/// Whether it is an array of numbers. Needs the Lock.
bool is_numeric_array(hid_t dataset);

/// Throws unless the dataset, which was opened through `file`, can be read as rows. The last two are as for
/// Axes. Needs the Lock.
Layout layout_of(const File& file, hid_t dataset, int feature_axis, bool reversed);

/// See Format::needs_file. Takes the Lock.
bool needs_file(const ArrayPlace& place, const std::filesystem::path& file);

/// Takes the Lock itself, and only to fetch chunks if Layout::own_decoding.
std::unique_ptr<Decoder> open_decoder(const File& file, const ArrayPlace& place, bool reversed);

}  // namespace mixtide::io::hdf5
