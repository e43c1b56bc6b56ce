#include <algorithm>

#include "hdf5_dataset.hpp"

namespace mixtide::io::hdf5 {
namespace {

Handle open_afresh(const File& file) {
  Handle handle = open_file(file.path());
  renew_descriptor(handle, file.descriptor());
  return handle;
}

class DatasetDecoder : public ChunkDecoder {
 public:
  DatasetDecoder(Handle file, Handle dataset, Layout layout)
      : file_(std::move(file)),
        dataset_(std::move(dataset)),
        layout_(std::move(layout)),
        memory_type_(header().element.kind == Element::Kind::other ? H5Tcopy(H5T_NATIVE_DOUBLE)
                                                                   : H5Dget_type(dataset_)),
        strides_(layout_.axes.strides(layout_.chunk)),
        codecs_(layout_.codecs, Box{{}, layout_.chunk}.values() * header().element.bytes()) {}

  const ArrayHeader& header() const final { return layout_.header; }

 private:
  const Extent& chunk_shape() const final { return layout_.chunk; }

  void place(const Box& chunk, const Box& window, std::byte* out) final {
    if (const std::optional<std::uint32_t> skipped =
            layout_.own_decoding ? fetch(chunk.start) : std::nullopt) {
      copy_overlap({chunk, strides_, codecs_.run(*skipped).data()}, window, out, header().element.bytes());
    } else {
      const Box part = chunk.overlap(window);
      read_with_library(part);
      copy_overlap({part, layout_.axes.strides(part.size), part_.data()}, window, out,
                   header().element.bytes());
    }
  }

  /// Hands the stored chunk to codecs_ and gives its mask of skipped filters; nothing if it was never
  /// written.
  std::optional<std::uint32_t> fetch(const Extent& start) {
    std::array<hsize_t, 3> corner{};
    std::ranges::copy(layout_.axes.stored(start), corner.begin());
    const Lock lock;
    hsize_t bytes = 0;
    if (H5Dget_chunk_storage_size(dataset_, corner.data(), &bytes) < 0 || bytes == 0) return std::nullopt;
    std::uint32_t skipped = 0;
    check(H5Dread_chunk(dataset_, H5P_DEFAULT, corner.data(), &skipped, codecs_.input(bytes).data()));
    return skipped;
  }

  void read_with_library(const Box& part) {
    // The library writes nothing where there is no fill value.
    part_.assign(part.values() * header().element.bytes(), std::byte{0});
    const Lock lock;
    const Handle stored(H5Dget_space(dataset_));
    select(stored, layout_.axes.stored(part.start), layout_.axes.stored(part.size));
    check(H5Dread(dataset_, memory_type_, make_space(layout_.axes.stored(part.size)), stored, H5P_DEFAULT,
                  part_.data()));
  }

  Handle file_;
  Handle dataset_;
  Layout layout_;
  Handle memory_type_;
  Extent strides_;
  ChunkCodecs codecs_;
  std::vector<std::byte> part_;
};

}  // namespace

std::unique_ptr<Decoder> open_decoder(const File& file, const ArrayPlace& place, bool reversed) {
  const Lock lock;
  Handle handle = open_afresh(file);
  Handle dataset(H5Dopen2(handle, place.name.c_str(), H5P_DEFAULT));
  Layout layout = layout_of(file, dataset, place.selection.feature_axis, reversed);
  if (layout.dense) return open_dense(file, *layout.dense);
  return std::make_unique<DatasetDecoder>(std::move(handle), std::move(dataset), std::move(layout));
}

}  // namespace mixtide::io::hdf5
