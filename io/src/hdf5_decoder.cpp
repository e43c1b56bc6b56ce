#include <algorithm>
#include <cstring>

#include "hdf5_dataset.hpp"

namespace mixtide::io::hdf5 {
namespace {

struct Box {
  Extent start;
  Extent size;

  Box overlap(const Box& other) const {
    Box common{};
    for (std::size_t axis = 0; axis < start.size(); ++axis) {
      common.start[axis] = std::max(start[axis], other.start[axis]);
      common.size[axis] = std::min(end(axis), other.end(axis)) - common.start[axis];
    }
    return common;
  }
  std::uint64_t end(std::size_t axis) const { return start[axis] + size[axis]; }
  /// Of a value within the box, in row-major order.
  std::uint64_t index(std::uint64_t sample, std::uint64_t row, std::uint64_t column) const {
    return ((sample - start[0]) * size[1] + row - start[1]) * size[2] + column - start[2];
  }
};

void copy_overlap(const Box& from, const std::byte* in, const Box& to, std::byte* out, std::size_t size) {
  const Box part = from.overlap(to);
  for (std::uint64_t sample = part.start[0]; sample < part.end(0); ++sample) {
    const std::byte* source = in + from.index(sample, part.start[1], part.start[2]) * size;
    std::byte* target = out + to.index(sample, part.start[1], part.start[2]) * size;
    const auto copy_rows = [&, from_step = from.size[2] * size,
                            to_step = to.size[2] * size](std::size_t bytes) {
      for (std::uint64_t row = 0; row < part.size[1]; ++row) {
        std::memcpy(target + row * to_step, source + row * from_step, bytes);
      }
    };
    // Chunks one or two columns wide are common, and a constant size turns each copy into one instruction.
    switch (const std::size_t bytes = part.size[2] * size) {
      case 4:
        copy_rows(4);
        break;
      case 8:
        copy_rows(8);
        break;
      case 16:
        copy_rows(16);
        break;
      default:
        copy_rows(bytes);
    }
  }
}

Handle open_afresh(const File& file) {
  Handle handle = open_file(file.path());
  renew_descriptor(handle, file.descriptor());
  return handle;
}

class DatasetDecoder : public Decoder {
 public:
  DatasetDecoder(const File& file, const std::string& name)
      : file_(open_afresh(file)),
        dataset_(H5Dopen2(file_, name.c_str(), H5P_DEFAULT)),
        layout_(layout_of(file, dataset_)),
        memory_type_(header().element.kind == Element::Kind::other ? H5Tcopy(H5T_NATIVE_DOUBLE)
                                                                   : H5Dget_type(dataset_)),
        unfilter_(layout_.filters,
                  layout_.chunk[0] * layout_.chunk[1] * layout_.chunk[2] * header().element.bytes()) {}

  const ArrayHeader& header() const final { return layout_.header; }

  void decode(const Window& window, std::span<std::byte> out) override {
    const Box wanted{{window.samples.first, window.rows.first, 0},
                     {window.samples.size(), window.rows.size(), header().columns}};
    const Extent& step = layout_.chunk;
    for (auto sample = wanted.start[0] / step[0] * step[0]; sample < wanted.end(0); sample += step[0]) {
      for (auto row = wanted.start[1] / step[1] * step[1]; row < wanted.end(1); row += step[1]) {
        for (std::uint64_t column = 0; column < wanted.end(2); column += step[2]) {
          const Box chunk{{sample, row, column}, step};
          const std::optional<std::uint32_t> skipped =
              layout_.own_decoding ? fetch(chunk.start) : std::nullopt;
          if (skipped) {
            copy_overlap(chunk, unfilter_.run(*skipped).data(), wanted, out.data(), header().element.bytes());
          } else {
            read_with_library(chunk.overlap(wanted), wanted, out);
          }
        }
      }
    }
  }

 private:
  Shape in_stored_axes(const Extent& extent) const {
    const auto* first = extent.begin() + (header().stacked ? 0 : 1);
    return {first, first + layout_.axes};
  }

  /// Hands the stored chunk to unfilter_ and gives its mask of skipped filters; nothing if it was never
  /// written.
  std::optional<std::uint32_t> fetch(const Extent& start) {
    const std::array<hsize_t, 3> all_axes{start[0], start[1], start[2]};
    const hsize_t* place = &all_axes[header().stacked ? 0 : 1];
    const Lock lock;
    hsize_t bytes = 0;
    if (H5Dget_chunk_storage_size(dataset_, place, &bytes) < 0 || bytes == 0) return std::nullopt;
    std::uint32_t skipped = 0;
    check(H5Dread_chunk(dataset_, H5P_DEFAULT, place, &skipped, unfilter_.input(bytes).data()));
    return skipped;
  }

  void read_with_library(const Box& part, const Box& window, std::span<std::byte> out) const {
    const Lock lock;
    const Handle stored(H5Dget_space(dataset_));
    select(stored, in_stored_axes(part.start), in_stored_axes(part.size));
    const Handle memory = make_space(in_stored_axes(window.size));
    select(memory,
           in_stored_axes({part.start[0] - window.start[0], part.start[1] - window.start[1], part.start[2]}),
           in_stored_axes(part.size));
    check(H5Dread(dataset_, memory_type_, memory, stored, H5P_DEFAULT, out.data()));
  }

  Handle file_;
  Handle dataset_;
  Layout layout_;
  Handle memory_type_;
  Unfilter unfilter_;
};

}  // namespace

std::unique_ptr<Decoder> open_decoder(const File& file, const std::string& name) {
  const Lock lock;
  return std::make_unique<DatasetDecoder>(file, name);
}

}  // namespace mixtide::io::hdf5
