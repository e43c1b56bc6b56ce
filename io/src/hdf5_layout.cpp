#include <fmt/format.h>

#include <algorithm>

#include "hdf5_dataset.hpp"

namespace mixtide::io::hdf5 {
namespace {

namespace fs = std::filesystem;

/// What the library holds for an open file: mostly the index of its chunks.
constexpr std::uint64_t open_file_bytes = 4 << 20;

/// Nothing if the values are not numbers.
std::optional<Element> element_of(hid_t type) {
  const H5T_class_t type_class = H5Tget_class(type);
  if (type_class == H5T_ENUM) return element_of(Handle(H5Tget_super(type)));
  if (type_class != H5T_INTEGER && type_class != H5T_FLOAT) return std::nullopt;
  const std::size_t bytes = H5Tget_size(type);
  const H5T_order_t order = H5Tget_order(type);
  bool standard = (order == H5T_ORDER_LE || order == H5T_ORDER_BE) && H5Tget_precision(type) == 8 * bytes;
  char family = 'f';
  if (type_class == H5T_INTEGER) {
    family = H5Tget_sign(type) == H5T_SGN_NONE ? 'u' : 'i';
  } else {
    std::array<std::size_t, 5> fields{};  // The sign's place; then place and size of exponent and mantissa.
    check(H5Tget_fields(type, fields.data(), &fields[1], &fields[2], &fields[3], &fields[4]));
    const std::size_t exponent = bytes == 2 ? 5 : bytes == 4 ? 8 : 11;
    const std::size_t mantissa = 8 * bytes - 1 - exponent;
    standard = standard && bytes <= 8 &&
               fields == std::array<std::size_t, 5>{8 * bytes - 1, mantissa, exponent, 0, mantissa} &&
               H5Tget_ebias(type) == (1U << (exponent - 1)) - 1;
  }
  constexpr Element other{Element::Kind::other};
  return standard ? Element::of(family, bytes, order == H5T_ORDER_BE).value_or(other) : other;
}

/// Calls one of the library's functions that fill a buffer with a name and return its length.
template <class Get>
std::string name_from(const Get& get) {
  std::string name(static_cast<std::size_t>(check(get(nullptr, 0))), '\0');
  check(get(name.data(), name.size() + 1));
  return name;
}

/// Not the file that was opened, if an external link led here.
fs::path home_of(hid_t dataset) {
  return name_from([&](char* name, std::size_t size) { return H5Fget_name(dataset, name, size); });
}

/// The library would silently give fill values for the rows of a missing source.
void require_virtual_sources(hid_t dataset, hid_t creation) {
  std::size_t count = 0;
  check(H5Pget_virtual_count(creation, &count));
  const fs::path home = home_of(dataset);
  for (std::size_t i = 0; i < count; ++i) {
    const fs::path source = name_from(
        [&](char* name, std::size_t size) { return H5Pget_virtual_filename(creation, i, name, size); });
    const std::string array = name_from(
        [&](char* name, std::size_t size) { return H5Pget_virtual_dsetname(creation, i, name, size); });
    if ((source.string() + array).find('%') != std::string::npos) continue;  // A pattern, not a name.
    const fs::path relative = source.is_absolute() ? source.filename() : source;
    const std::array places = {source == "." ? home : source, home.parent_path() / relative, relative};
    const auto holds_array = [&](const fs::path& place) {
      std::error_code ignored;
      return fs::is_regular_file(place, ignored) && exists(open_file(place), array);
    };
    if (std::ranges::none_of(places, holds_array)) {
      throw Error(
          fmt::format("it is a virtual dataset, and its source {} in {} is missing", array, source.string()));
    }
  }
}

void read_filters(hid_t creation, Layout& layout) {
  std::vector<std::string> names;
  for (int i = 0; i < check(H5Pget_nfilters(creation)); ++i) {
    Filter& filter = layout.filters.emplace_back();
    std::size_t parameters = 1;
    std::array<char, 32> name{};
    filter.id = check(H5Pget_filter2(creation, static_cast<unsigned>(i), nullptr, &parameters,
                                     &filter.parameter, name.size(), name.data(), nullptr));
    names.emplace_back(name[0] != '\0' ? name.data() : "unnamed");
  }
  unsigned options = 0;
  check(H5Pget_chunk_opts(creation, &options));
  layout.own_decoding = options == 0 && layout.header.element.kind != Element::Kind::other &&
                        std::ranges::all_of(layout.filters, Unfilter::knows, &Filter::id);
  for (std::size_t i = 0; i < names.size() && !layout.own_decoding; ++i) {
    if (H5Zfilter_avail(layout.filters[i].id) > 0) continue;
    throw Error(
        fmt::format("it needs the HDF5 filter {} ({}), which is not installed; set HDF5_PLUGIN_PATH to "
                    "the folder of its plug-in, or write the file again with gzip",
                    layout.filters[i].id, names[i]));
  }
}

void read_chunking(hid_t creation, std::size_t stored_size, Layout& layout) {
  ArrayHeader& header = layout.header;
  std::array<hsize_t, 3> sizes{1, 1, 1};
  const std::size_t first_axis = header.stacked ? 0 : 1;
  check(H5Pget_chunk(creation, static_cast<int>(layout.axes), &sizes[first_axis]));
  std::uint64_t chunk_bytes = std::max(stored_size, header.element.bytes());
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 0 || sizes[axis] > (std::uint64_t{1} << 36) / chunk_bytes) {
      throw Error("it is damaged: its chunks have an impossible shape");
    }
    chunk_bytes *= layout.chunk[axis] = sizes[axis];
  }
  read_filters(creation, layout);
  header.plan_windows(layout.chunk[0], layout.chunk[1], chunk_bytes);
  header.decoder_bytes = open_file_bytes + (layout.own_decoding ? 2 : 4) * Unfilter::capacity(chunk_bytes);
}

}  // namespace

bool is_numeric_array(hid_t dataset) {
  return element_of(Handle(H5Dget_type(dataset))) && !shape_of(dataset).empty();
}

Layout layout_of(const File& file, hid_t dataset) {
  const Handle type(H5Dget_type(dataset));
  const std::optional<Element> element = element_of(type);
  if (!element) throw Error("it holds text or records, not plain numbers");
  const Shape shape = shape_of(dataset);
  Layout layout{.header = ArrayHeader::of(shape, *element), .axes = shape.size()};
  ArrayHeader& header = layout.header;
  header.linked = home_of(dataset) != file.path();
  if (header.rows() == 0) return layout;

  const Handle creation(H5Dget_create_plist(dataset));
  const H5D_layout_t storage = check(H5Pget_layout(creation));
  header.linked = header.linked || storage == H5D_VIRTUAL || check(H5Pget_external_count(creation)) > 0;
  if (storage == H5D_CHUNKED) {
    read_chunking(creation, H5Tget_size(type), layout);
    return layout;
  }
  if (storage == H5D_VIRTUAL) require_virtual_sources(dataset, creation);
  // The offset of a dataset that was never written means nothing, so its size is asked first.
  if (storage == H5D_CONTIGUOUS && element->kind != Element::Kind::other &&
      H5Dget_storage_size(dataset) == header.rows() * header.row_bytes() && !header.linked) {
    const haddr_t offset = H5Dget_offset(dataset);
    file.require_bytes(offset, header.rows() * header.row_bytes());
    header.offset = offset;
    return layout;
  }
  layout.chunk = {header.samples, header.length, header.columns};
  header.plan_windows(1, 1, 0);
  header.decoder_bytes = open_file_bytes;
  return layout;
}

}  // namespace mixtide::io::hdf5
