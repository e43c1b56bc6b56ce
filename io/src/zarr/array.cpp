#include "array.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <numeric>

#include "array_decoders.hpp"
#include "retries.hpp"
#include "stored_numbers.hpp"

namespace mixtide::io::zarr {
namespace {

constexpr std::uint64_t index_entry_bytes = 16;
constexpr std::uint64_t most_chunks_in_shard = 1 << 24;
constexpr std::uint64_t most_stamped_files = 4096;

class ZarrDecoder : public ChunkDecoder {
 public:
  explicit ZarrDecoder(Array array)
      : array_(std::move(array)),
        strides_(array_.axes.strides(array_.chunk, array_.metadata.order)),
        codecs_(array_.metadata.codecs, array_.chunk_bytes),
        index_codecs_(sharding() ? sharding()->index_codecs : std::vector<Codec>(), array_.index_bytes) {}

  const ArrayHeader& header() const final { return array_.header; }

 private:
  const std::optional<Sharding>& sharding() const { return array_.metadata.sharding; }
  const Extent& chunk_shape() const final { return array_.chunk; }

  void place(const Box& chunk, const Box& window, std::byte* out) final {
    const std::filesystem::path path = array_.file_of(chunk.start);
    const std::byte* values = nullptr;
    try {
      values = load(path, chunk.start);
    } catch (const Error& error) {
      throw Error(fmt::format("{} (in {})", error.what(), path.string()));
    }
    const std::size_t value_bytes = header().element.bytes();
    if (values != nullptr) return copy_overlap({chunk, strides_, values}, window, out, value_bytes);
    // Otherwise a store that has been removed would read as fill values.
    if (stamp_of(array_.metadata_file) != array_.metadata_stamp) refuse_changed_file();
    const auto& fill = array_.metadata.fill;
    if (fill != decltype(Metadata::fill){}) copy_overlap({chunk, {}, fill.data()}, window, out, value_bytes);
  }

  /// Null if the chunk was never written.
  const std::byte* load(const std::filesystem::path& path, const Extent& start) {
    if (!file_ || file_->path() != path) open(path);
    if (!file_) return nullptr;
    std::uint64_t offset = 0;
    std::uint64_t bytes = file_->size();
    if (sharding()) {
      const std::byte* entry = &index_[index_entry_bytes * number_in_shard(start)];
      const std::endian order = sharding()->index_big_endian ? std::endian::big : std::endian::little;
      offset = stored_number<std::uint64_t>(entry, order);
      bytes = stored_number<std::uint64_t>(entry + sizeof offset, order);
      if (offset == UINT64_MAX && bytes == UINT64_MAX) return nullptr;
      if (offset > file_->size() || bytes > file_->size() - offset) refuse_chunk("lies outside its shard");
    }
    file_->read(offset, codecs_.input(bytes));
    return codecs_.run().data();
  }

  void open(const std::filesystem::path& path) {
    file_.reset();
    std::optional<File> file = File::if_present(path);
    if (file && sharding()) {
      const std::uint64_t bytes = array_.index_bytes + 4 * sharding()->index_codecs.size();
      if (file->size() < bytes) refuse_chunk("is in a shard without an index");
      file->read(sharding()->index_first ? 0 : file->size() - bytes, index_codecs_.input(bytes));
      index_ = index_codecs_.run();
    }
    file_ = std::move(file);
  }

  std::uint64_t number_in_shard(const Extent& start) const {
    Extent counts{};
    Extent place{};
    for (std::size_t axis = 0; axis < start.size(); ++axis) {
      counts[axis] = array_.shard[axis] / array_.chunk[axis];
      place[axis] = start[axis] / array_.chunk[axis] % counts[axis];
    }
    return std::inner_product(place.begin(), place.end(), array_.axes.strides(counts).begin(),
                              std::uint64_t{0});
  }

  Array array_;
  Extent strides_;
  ChunkCodecs codecs_;
  ChunkCodecs index_codecs_;
  std::optional<File> file_;
  std::span<const std::byte> index_;  ///< Of file_.
};

}  // namespace

Array::Array(const File& file, int feature_axis)
    : metadata_file(file.path()),
      metadata_stamp(file.stamp()),
      metadata(read_metadata(file)),
      axes(metadata.shape, feature_axis),
      header(axes.header(metadata.element)),
      chunk(axes.extent(metadata.chunk)),
      shard(metadata.sharding ? axes.extent(metadata.sharding->shape) : chunk) {
  header.linked = true;
  if (header.rows() == 0) return;
  chunk_bytes = plan_chunks(header, chunk, header.element.bytes());
  std::uint64_t chunks = 1;
  for (std::size_t axis = 0; axis < chunk.size(); ++axis) {
    if (shard[axis] / chunk[axis] > most_chunks_in_shard / chunks) {
      throw Error(fmt::format("its shards hold more than the limit of {} chunks", most_chunks_in_shard));
    }
    chunks *= shard[axis] / chunk[axis];
  }
  index_bytes = chunks * index_entry_bytes;
  header.decoder_bytes =
      ChunkCodecs::bytes_held(metadata.codecs, chunk_bytes) + ChunkCodecs::capacity(index_bytes);
}

std::filesystem::path Array::file_of(const Extent& start) const {
  return metadata_file.parent_path() /
         metadata.key(axes.stored({start[0] / shard[0], start[1] / shard[1], start[2] / shard[2]}));
}

std::uint32_t Array::stamp() const {
  std::uint32_t hash = metadata_stamp;
  if (header.rows() == 0) return hash;
  const Box grid{{},
                 {(header.samples - 1) / shard[0] + 1, (header.length - 1) / shard[1] + 1,
                  (header.columns - 1) / shard[2] + 1}};
  const std::uint64_t step = (grid.values() - 1) / most_stamped_files + 1;
  for (std::uint64_t number = 0; number < grid.values(); number += step) {
    const Extent start{number / grid.size[2] / grid.size[1] * shard[0],
                       number / grid.size[2] % grid.size[1] * shard[1], number % grid.size[2] * shard[2]};
    const std::uint32_t one = stamp_of(file_of(start));
    hash = XXH32(&one, sizeof one, hash);
  }
  return hash;
}

std::unique_ptr<Decoder> open_decoder(Array array) { return std::make_unique<ZarrDecoder>(std::move(array)); }

}  // namespace mixtide::io::zarr
