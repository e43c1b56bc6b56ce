#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <climits>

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

/// In the names of a virtual dataset's sources, %b stands for the number of a block, and %% for %.
std::string expand(const std::string& pattern, std::uint64_t block) {
  std::string name;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    name += pattern[i] == '%' && pattern[++i] == 'b' ? std::to_string(block) : std::string(1, pattern[i]);
  }
  return name;
}

/// Looks where the library does, in the same order.
std::optional<Handle> open_source(const fs::path& home, const fs::path& source, const std::string& array) {
  const fs::path relative = source.is_absolute() ? source.filename() : source;
  const fs::path beside = source == "." ? home : home.parent_path() / relative;
  for (const fs::path& place : {source.is_absolute() ? source : beside, beside, relative}) {
    std::error_code ignored;
    if (!fs::is_regular_file(place, ignored)) continue;
    const Handle file = open_file(place);
    if (exists(file, array)) return Handle(H5Dopen2(file, array.c_str(), H5P_DEFAULT));
  }
  return std::nullopt;
}

/// Visits all files that hold a dataset's values. Throws if a virtual dataset lacks a source, for whose rows
/// the library would silently give fill values.
class HolderWalk {
 public:
  explicit HolderWalk(std::function<void(const fs::path&)> visit) : visit_(std::move(visit)) {}
  void run(hid_t dataset) { add_dataset(dataset, 0); }

 private:
  static constexpr int deepest = 16;

  void add_dataset(hid_t dataset, int depth) {
    if (depth > deepest) {
      throw Error(fmt::format("its virtual sources form a loop, or nest more than {} deep", deepest));
    }
    const fs::path home = home_of(dataset);
    visit_(home);
    const Handle creation(H5Dget_create_plist(dataset));
    for (int i = 0; i < check(H5Pget_external_count(creation)); ++i) {
      add_raw_file(dataset, creation, static_cast<unsigned>(i));
    }
    std::size_t count = 0;
    if (check(H5Pget_layout(creation)) == H5D_VIRTUAL) check(H5Pget_virtual_count(creation, &count));
    for (std::size_t i = 0; i < count; ++i) add_sources(home, creation, i, depth);
  }

  void add_raw_file(hid_t dataset, hid_t creation, unsigned index) {
    const Handle access(H5Dget_access_plist(dataset));
    const fs::path prefix =
        name_from([&](char* name, std::size_t size) { return H5Pget_efile_prefix(access, name, size); });
    std::array<char, PATH_MAX + 1> name{};
    check(H5Pget_external(creation, index, PATH_MAX, name.data(), nullptr, nullptr));
    // One that the array has not grown into need not exist.
    std::error_code error;
    if (fs::exists(prefix / name.data(), error) || error) visit_(prefix / name.data());
  }

  void add_sources(const fs::path& home, hid_t creation, std::size_t index, int depth) {
    const std::string source = name_from(
        [&](char* name, std::size_t size) { return H5Pget_virtual_filename(creation, index, name, size); });
    const std::string array = name_from(
        [&](char* name, std::size_t size) { return H5Pget_virtual_dsetname(creation, index, name, size); });
    // A series ends at its first missing block.
    const bool series = expand(source + array, 0) != expand(source + array, 1);
    for (std::uint64_t block = 0; series || block == 0; ++block) {
      const std::optional<Handle> found = open_source(home, expand(source, block), expand(array, block));
      if (!found && series) return;
      if (!found) {
        throw Error(
            fmt::format("it is a virtual dataset, and its source {} in {} is missing", array, source));
      }
      add_dataset(*found, depth + 1);
    }
  }

  std::function<void(const fs::path&)> visit_;
};

std::uint32_t linked_stamp_of(hid_t dataset) {
  std::uint32_t hash = 0;
  HolderWalk([&](const fs::path& path) {
    const std::uint32_t stamp = naming(path, [&] { return File(path).stamp(); });
    hash = XXH32(&stamp, sizeof stamp, hash);
  }).run(dataset);
  return hash;
}

/// By its number as registered with The HDF Group. Nothing if only the library can undo it.
std::optional<Codec::Kind> codec_of_filter(int id) {
  using enum Codec::Kind;
  constexpr std::array<std::pair<int, Codec::Kind>, 6> known{
      {{1, zlib}, {2, shuffle}, {3, fletcher32}, {32000, lzf}, {32001, blosc}, {32015, zstd}}};
  const auto* found = std::ranges::find(known, id, &std::pair<int, Codec::Kind>::first);
  return found == known.end() ? std::nullopt : std::optional(found->second);
}

void read_filters(hid_t creation, Layout& layout) {
  std::vector<std::pair<int, std::string>> filters;
  for (int i = 0; i < check(H5Pget_nfilters(creation)); ++i) {
    std::size_t parameters = 1;
    unsigned parameter = 0;
    std::array<char, 32> name{};
    const int id = check(H5Pget_filter2(creation, static_cast<unsigned>(i), nullptr, &parameters, &parameter,
                                        name.size(), name.data(), nullptr));
    filters.emplace_back(id, name[0] != '\0' ? name.data() : "unnamed");
    if (const auto kind = codec_of_filter(id)) layout.codecs.push_back({*kind, parameter});
  }
  unsigned options = 0;
  check(H5Pget_chunk_opts(creation, &options));
  layout.own_decoding = options == 0 && layout.header.element.kind != Element::Kind::other &&
                        layout.codecs.size() == filters.size();
  for (const auto& [id, name] : filters) {
    if (layout.own_decoding || H5Zfilter_avail(id) > 0) continue;
    throw Error(
        fmt::format("it needs the HDF5 filter {} ({}), which is not installed; set HDF5_PLUGIN_PATH to "
                    "the folder of its plug-in, or write the file again with gzip",
                    id, name));
  }
}

void read_chunking(hid_t creation, std::size_t stored_size, Layout& layout) {
  ArrayHeader& header = layout.header;
  std::array<hsize_t, 3> sizes{};
  check(H5Pget_chunk(creation, static_cast<int>(layout.axes.rank()), sizes.data()));
  layout.chunk = layout.axes.extent(Extent{sizes[0], sizes[1], sizes[2]});
  const std::uint64_t chunk_bytes =
      plan_chunks(header, layout.chunk, std::max(stored_size, header.element.bytes()));
  read_filters(creation, layout);
  // What the library gives, which includes chunks that were never written, passes through one more buffer.
  header.decoder_bytes = open_file_bytes + std::min(chunk_bytes, header.band_bytes()) +
                         (layout.own_decoding ? ChunkCodecs::bytes_held(layout.codecs, chunk_bytes)
                                              : 4 * ChunkCodecs::capacity(chunk_bytes));
}

}  // namespace

bool is_numeric_array(hid_t dataset) {
  return element_of(Handle(H5Dget_type(dataset))) && !shape_of(dataset).empty();
}

bool needs_file(const ArrayPlace& place, const fs::path& file) {
  const Lock lock;
  const Handle opened = open_file(place.file);
  bool found = false;
  HolderWalk([&](const fs::path& holder) {
    std::error_code ignored;
    found = found || fs::equivalent(holder, file, ignored);
  }).run(Handle(H5Dopen2(opened, place.name.c_str(), H5P_DEFAULT)));
  return found;
}

Layout layout_of(const File& file, hid_t dataset, int feature_axis, bool reversed) {
  const Handle type(H5Dget_type(dataset));
  const std::optional<Element> element = element_of(type);
  if (!element) throw Error("it holds text or records, not plain numbers");
  const Shape shape = shape_of(dataset);
  Layout layout{.axes = Axes(shape, feature_axis, reversed)};
  layout.header = layout.axes.header(*element);
  ArrayHeader& header = layout.header;
  header.linked = home_of(dataset) != file.path();
  if (header.rows() == 0) return layout;

  const Handle creation(H5Dget_create_plist(dataset));
  const H5D_layout_t storage = check(H5Pget_layout(creation));
  header.linked = header.linked || storage == H5D_VIRTUAL || check(H5Pget_external_count(creation)) > 0;
  // Release 1.10 opens the sources with its default locking, and fails if one is also open without. Releases
  // that refuse this call do not need it.
  if (storage == H5D_VIRTUAL) H5Pset_file_locking(H5P_FILE_ACCESS_DEFAULT, false, true);
  if (header.linked) header.linked_stamp = linked_stamp_of(dataset);
  if (storage == H5D_CHUNKED) {
    read_chunking(creation, H5Tget_size(type), layout);
    return layout;
  }
  // The offset of a dataset that was never written means nothing, so its size is asked first.
  if (storage == H5D_CONTIGUOUS && element->kind != Element::Kind::other &&
      H5Dget_storage_size(dataset) == header.rows() * header.row_bytes() && !header.linked) {
    layout.dense.emplace(file, header, H5Dget_offset(dataset),
                         layout.axes.strides(layout.axes.extent(shape)));
    header = layout.dense->header;
    header.decoder_bytes += open_file_bytes;
    return layout;
  }
  layout.chunk = {header.samples, header.length, header.columns};
  header.plan_windows(1, 1, 0);
  header.decoder_bytes = open_file_bytes + header.window_bytes();
  return layout;
}

}  // namespace mixtide::io::hdf5
