#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include <mixtide/engine/stall.hpp>
#include <mixtide/limits.hpp>

#include "format.hpp"
#include "model_datasets.hpp"
#include "stack_form.hpp"
#include "string_table.hpp"

namespace mixtide::io {
namespace {

hdf5::Shape item_shape(const StackHeader& header, std::size_t axes) {
  hdf5::Shape shape{header.components, header.columns};
  shape.resize(axes);
  return shape;
}

/// Opens a dataset that must have this shape, unless that is empty.
hdf5::Handle open_stacked(hid_t file, const std::string& name, const hdf5::Shape& shape = {}) {
  if (!hdf5::exists(file, name)) throw Error(fmt::format("the dataset /{} is missing", name));
  hdf5::Handle dataset(H5Dopen2(file, name.c_str(), H5P_DEFAULT));
  if (const hdf5::Shape found = hdf5::shape_of(dataset); !shape.empty() && found != shape) {
    throw Error(fmt::format("the shape of /{} is ({}), but it must be ({})", name, fmt::join(found, ", "),
                            fmt::join(shape, ", ")));
  }
  return dataset;
}

void read_items(hid_t dataset, hid_t type, std::uint64_t first, std::uint64_t count, void* values) {
  hdf5::Shape part = hdf5::shape_of(dataset);
  hdf5::Shape start(part.size());
  start[0] = first;
  part[0] = count;
  const hdf5::Handle space(H5Dget_space(dataset));
  hdf5::select(space, start, part);
  hdf5::check(H5Dread(dataset, type, hdf5::make_space(part), space, H5P_DEFAULT, values));
}

StringTable read_texts(hid_t file, const std::string& name, const hdf5::Shape& shape) {
  const hdf5::Handle dataset = open_stacked(file, name, shape);
  const hdf5::Handle type(H5Dget_type(dataset));
  const std::size_t length = H5Tget_size(type);
  if (H5Tget_class(type) != H5T_STRING || H5Tis_variable_str(type) != 0 || length > 1 << 20)
    throw Error(fmt::format("/{} must hold strings of a fixed length", name));
  StringTable texts;
  const std::uint64_t width = shape.size() > 1 ? shape[1] : 1;
  const std::uint64_t step = (1 << 18) / (width * length) + 1;
  for (std::uint64_t first = 0; first < shape[0]; first += step) {
    const std::uint64_t count = std::min(step, shape[0] - first);
    std::string piece(count * width * length, '\0');
    read_items(dataset, type, first, count, piece.data());
    for (std::size_t at = 0; at < piece.size(); at += length)
      texts.add({&piece[at], ::strnlen(&piece[at], length)});
  }
  return texts;
}

}  // namespace

void StackFile::Form::write(engine::Context& context, const StackSpec& spec,
                            const std::function<void(const Sink&)>& produce) const {
  const StackHeader& header = spec.header;
  const std::size_t width = header.cell_names.size();
  struct Texts {
    const char* name;
    hdf5::Shape shape;
    TextAt text;
    std::size_t length = 0;
  };
  std::vector<Texts> texts{
      {names, {header.count}, [&](std::uint64_t i) { return spec.caption(i).name; }},
      {"labels", {header.count}, [&](std::uint64_t i) { return spec.caption(i).label; }}};
  if (width > 0) {
    texts.push_back({"cell_names", {width}, [&](std::uint64_t i) { return header.cell_names[i]; }});
    texts.push_back({"cells", {header.count, width}, [&](std::uint64_t i) {
                       return spec.caption(i / width).cells.at(i % width);
                     }});
  }
  const auto measure = [&] {
    std::uint64_t bytes = 1 << 14;
    for (Texts& one : texts) {
      one.length = longest_text(context, size_of(one.shape), one.text);
      bytes += size_of(one.shape) * one.length;
    }
    return bytes;
  };
  const auto write_rest = [&](hid_t root) {
    Provenance attributes = header.provenance;
    attributes["kind"] = kind;
    attributes.erase("format_version");
    hdf5::write_attribute(root, "format_version", stack_format_version);
    for (const auto& [name, text] : attributes) hdf5::write_attribute(root, name, text);
    for (const Texts& one : texts) write_texts(root, one.name, one.shape, one.length, one.text);
  };
  SharedFileSpec file{spec.path, header.count, {{"rows", Stored::int64}}, measure, write_rest};
  for (const Array& array : arrays)
    file.arrays.push_back({array.name, Stored::float64, item_shape(header, array.axes)});
  write_shared_file(context, file, [&](const SharedSink& sink) {
    produce([&](std::uint64_t item, std::int64_t rows, std::initializer_list<std::span<const double>> parts) {
      std::vector<std::span<const std::byte>> values{std::as_bytes(std::span(&rows, 1))};
      for (const std::span<const double> part : parts) values.push_back(std::as_bytes(part));
      sink(item, 1, values);
    });
  });
}

struct StackFile::Open {
  struct Array {
    std::string name;
    hdf5::Handle dataset;
    haddr_t offset = HADDR_UNDEF;  ///< Where it lies as plain float64, which is read without the Lock.
  };

  Open(const std::filesystem::path& path, const Form& form) : file(path) {
    identify(file, format_named("hdf5"));
    const hdf5::Lock lock;
    root = hdf5::open_file(path);
    read_header(form);
    for (const Form::Array& array : form.arrays) {
      hdf5::Shape shape = item_shape(header, array.axes);
      shape.insert(shape.begin(), header.count);
      Array& one = arrays.emplace_back(Array{array.name, open_stacked(root, array.name, shape)});
      if (H5Tequal(hdf5::Handle(H5Dget_type(one.dataset)), H5T_NATIVE_DOUBLE) > 0)
        one.offset = H5Dget_offset(one.dataset);
    }
    read_captions(form);
  }

  void read_header(const Form& form) {
    header.provenance = hdf5::text_attributes(root);
    const std::string kind = header.provenance["kind"];
    header.provenance.erase("kind");
    if (kind != form.kind) {
      throw Error(fmt::format(
          "it is not a file of {}{}; `mixtide {}` writes those, and `mixtide convert` makes them of Bob's",
          form.kind, kind.empty() ? "" : fmt::format(", but of kind '{}'", kind), form.maker));
    }
    require_known_version(hdf5::integer_attribute(root, "format_version").value_or(0), stack_format_version);
    const char* last = form.arrays.back().name;
    const hdf5::Shape shape = hdf5::shape_of(open_stacked(root, last));
    // Names take at least a byte each, even if compressed, so a small file cannot claim much memory.
    if (shape.size() != 3 || shape[0] == 0 || shape[0] > std::min(limits::samples, file.size()))
      throw Error(fmt::format("/{} has the impossible shape ({})", last, fmt::join(shape, ", ")));
    require_model_shape(shape[1], shape[2]);
    header.count = shape[0];
    header.components = shape[1];
    header.columns = shape[2];
  }

  void read_captions(const Form& form) {
    rows.resize(header.count);
    read_items(open_stacked(root, "rows", {header.count}), H5T_NATIVE_INT64, 0, header.count, rows.data());
    names = read_texts(root, form.names, {header.count});
    labels = read_texts(root, "labels", {header.count});
    if (!hdf5::exists(root, "cell_names")) return;
    const std::uint64_t width = size_of(hdf5::shape_of(open_stacked(root, "cell_names")));
    if (width == 0 || width > limits::columns) throw Error("/cell_names has an impossible shape");
    const StringTable cell_names = read_texts(root, "cell_names", {width});
    for (std::size_t i = 0; i < width; ++i) header.cell_names.emplace_back(cell_names[i]);
    cells = read_texts(root, "cells", {header.count, width});
  }

  File file;
  hdf5::Handle root;
  StackHeader header;
  std::vector<Array> arrays;
  std::vector<std::int64_t> rows;
  StringTable names, labels, cells;
};

StackFile::StackFile(const std::filesystem::path& path, const Form& form)
    : open_(naming(path, [&] { return std::make_unique<Open>(path, form); })) {}
StackFile::~StackFile() = default;

const std::filesystem::path& StackFile::path() const { return open_->file.path(); }
const StackHeader& StackFile::header() const { return open_->header; }
std::string_view StackFile::name(std::uint64_t item) const { return open_->names[item]; }
std::string_view StackFile::label(std::uint64_t item) const { return open_->labels[item]; }
std::int64_t StackFile::rows(std::uint64_t item) const { return open_->rows[item]; }

std::string_view StackFile::cell(std::uint64_t item, std::size_t column) const {
  return open_->cells[item * header().cell_names.size() + column];
}

Caption StackFile::caption(std::uint64_t item) const {
  Caption caption{std::string(name(item)), std::string(label(item))};
  for (std::size_t i = 0; i < header().cell_names.size(); ++i) caption.cells.emplace_back(cell(item, i));
  return caption;
}

std::uint64_t StackFile::bytes() const {
  constexpr std::uint64_t library_caches = 2 << 20;
  return library_caches + 2 * (open_->names.bytes() + open_->labels.bytes() + open_->cells.bytes()) +
         header().count * sizeof(std::int64_t);
}

void StackFile::read(std::size_t array, std::uint64_t item, std::span<double> values) const {
  const Open::Array& from = open_->arrays[array];
  const engine::Vigil vigil([this] { return "reading " + path().string(); });
  naming(path(), [&] {
    if (from.offset != HADDR_UNDEF) {
      open_->file.read(from.offset + item * values.size_bytes(), std::as_writable_bytes(values));
    } else {
      const hdf5::Lock lock;
      read_items(from.dataset, H5T_NATIVE_DOUBLE, item, 1, values.data());
    }
    std::size_t bad = 0;
    for (const double value : values) bad += std::fabs(value) <= std::numeric_limits<double>::max() ? 0 : 1;
    if (bad > 0)
      throw Error(
          fmt::format("/{} of '{}' holds NaN or infinity; make the file again", from.name, name(item)));
  });
}

std::string kind_of_file(const std::filesystem::path& path) try {
  if (format_of_contents(File(path)) != format_named("hdf5")) return "";
  const hdf5::Lock lock;
  return hdf5::text_attributes(hdf5::open_file(path))["kind"];
} catch (const Error&) {
  return "";
}

}  // namespace mixtide::io
