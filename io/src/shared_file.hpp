#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <mixtide/engine/context.hpp>

#include "draft.hpp"
#include "hdf5.hpp"

/// An HDF5 file whose arrays all ranks write, item by item along their first axis.
namespace mixtide::io {

enum class Stored : std::uint8_t {
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  float32,
  float64
};

struct SharedArray {
  std::string name;
  Stored type = Stored::float64;
  hdf5::Shape item = {};  ///< Empty for one number an item.
};

struct SharedFileSpec {
  std::filesystem::path path;
  std::uint64_t items = 0;
  std::vector<SharedArray> arrays;
  /// On the first rank: at most how many bytes `write_rest` adds.
  std::function<std::uint64_t()> rest_bytes;
  /// On the first rank, with the Lock held: writes attributes and other datasets.
  std::function<void(hid_t)> write_rest;
};

/// A draft of the file, which vanishes unless it is committed. All is collective but reading and writing
/// items, which any thread may do. With several ranks, it is for an exclusive stage only, and they must have
/// agreed on a failure before they destroy it.
class SharedFile {
 public:
  /// Reserves the file's space, and writes all but the items.
  SharedFile(engine::Context& context, SharedFileSpec spec);
  SharedFile(const SharedFile&) = delete;
  SharedFile& operator=(const SharedFile&) = delete;
  ~SharedFile();

  void open();
  /// The values of `count` items from `first` on, in each of the arrays and of the stored types.
  void write(std::uint64_t first, std::uint64_t count, std::span<const std::span<const std::byte>> values);
  void read(std::uint64_t first, std::uint64_t count, std::span<const std::span<std::byte>> values);
  /// Says that `count` more items will not change again. They go to the disk in the background, which
  /// shortens the wait in commit().
  void send_to_disk(std::uint64_t count);
  /// Throws unless the ranks have written as many items as there are.
  void require_all_items();
  /// Lets each rank read what the others have written.
  void share_writes();
  void close();
  /// Where this rank finds the draft.
  const std::string& draft_path() const { return path_; }
  /// Puts closed files in place: all of them, or none.
  static void commit(std::span<SharedFile* const> files);

 private:
  void with_library(const std::function<void(int)>& call) const;
  void flush();

  engine::Communicator& ranks_;
  SharedFileSpec spec_;
  std::optional<Draft> draft_;  ///< On the first rank.
  Descriptor folder_;
  std::string path_;
  Descriptor descriptor_;
  hdf5::Handle file_;
  std::vector<hdf5::Handle> datasets_;
  std::atomic<std::uint64_t> written_ = 0;
  std::mutex sending_mutex_;
  std::uint64_t unsent_bytes_ = 0;
  std::future<void> sending_;  ///< Last, so that it ends before the descriptor is closed.
};

/// Takes `count` items from `first` on: their values in each of the arrays, of the stored types. Thread-safe.
using SharedSink = std::function<void(std::uint64_t first, std::uint64_t count,
                                      std::span<const std::span<const std::byte>>)>;

/// Collective, and with several ranks for an exclusive stage only. Reserves the file's space, calls `produce`
/// on every rank, and puts the file in place once all items have reached the sink. If anything throws on any
/// rank, all throw, and an earlier file of that name is left as it was.
void write_shared_file(engine::Context& context, const SharedFileSpec& spec,
                       const std::function<void(const SharedSink&)>& produce);

using TextAt = std::function<std::string(std::uint64_t)>;

/// The length of the longest of `count` texts, at least 1.
std::size_t longest_text(const engine::Context& context, std::uint64_t count, const TextAt& text);

/// Writes a dataset of fixed-length strings, numbered in row-major order. Needs the Lock.
void write_texts(hid_t file, const std::string& name, const hdf5::Shape& shape, std::size_t length,
                 const TextAt& text);

/// The product of the extents.
std::uint64_t size_of(const hdf5::Shape& shape);

}  // namespace mixtide::io
