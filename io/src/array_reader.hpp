#pragma once

#include <map>
#include <mutex>
#include <optional>

#include <mixtide/engine/archive.hpp>

#include "format.hpp"
#include "retries.hpp"

namespace mixtide::io {

/// The decoded windows that some reader is using, so that readers side by side decode each once. It keeps
/// none alive itself, so there is at most one for each reader.
class WindowCache {
 public:
  struct Slot {
    std::mutex filling;
    engine::Bytes values;  ///< Empty until decoded.
  };
  std::shared_ptr<Slot> slot(std::size_t array, std::uint64_t first_row);

 private:
  std::mutex mutex_;
  std::map<std::pair<std::size_t, std::uint64_t>, std::weak_ptr<Slot>> slots_;
};

/// Reads rows of one array at a time, in any format, as float32 or float64.
class ArrayReader {
 public:
  /// What it holds for an array that has an offset.
  static constexpr std::size_t buffer_bytes = 1 << 17;

  explicit ArrayReader(WindowCache& cache) : cache_(cache) {}

  /// `number` tells the array from the others in the cache. `header` need not have its windows.
  void open(File file, const Format& format, const std::string& name, const ArrayHeader& header,
            std::size_t number);
  void read(engine::Range rows, engine::ElementType type, std::span<std::byte> out);
  /// Throws if the file has been written to since it was opened.
  void require_unchanged() const;

 private:
  void read_plain(engine::Range rows, engine::ElementType type, std::span<std::byte> out);
  void move_window_to(std::uint64_t row);

  WindowCache& cache_;
  ArrayHeader header_;
  std::size_t number_ = 0;
  std::optional<File> file_;
  engine::Bytes buffer_;
  std::unique_ptr<Decoder> decoder_;
  std::shared_ptr<WindowCache::Slot> window_;
  engine::Range window_rows_;
};

/// An array as a scan found it.
struct ArrayPlace {
  std::filesystem::path file;
  std::uint32_t stamp = 0;
  const Format* format = nullptr;
  std::string name;
  ArrayHeader header;
};

/// Reads scanned arrays through passing errors, and keeps the last one open.
class SteadyReader {
 public:
  SteadyReader(WindowCache& cache, Retries& retries) : array_(cache), retries_(retries) {}

  /// `number` is as in ArrayReader::open. Throws a StorageError if the file is gone, has changed or cannot be
  /// read, and another Error if its contents are at fault. Neither names the file.
  void read(std::size_t number, const std::function<ArrayPlace()>& locate, engine::Range rows,
            engine::ElementType type, std::span<std::byte> out);

 private:
  void open(std::size_t number, const ArrayPlace& place);

  ArrayReader array_;
  Retries& retries_;
  std::optional<std::size_t> number_;
};

}  // namespace mixtide::io
