#pragma once

#include <optional>

#include "retries.hpp"
#include "window_cache.hpp"

namespace mixtide::io {

/// Reads rows of one array at a time, in any format, as float32 or float64.
class ArrayReader {
 public:
  /// What it holds for an array that has an offset.
  static constexpr std::size_t buffer_bytes = 1 << 17;

  explicit ArrayReader(WindowCache& cache) : cache_(cache) {}

  /// `number` tells the array from the others in the cache.
  void open(File file, const ArrayPlace& place, std::size_t number);
  void read(engine::Range rows, engine::ElementType type, std::span<std::byte> out);
  /// Throws if the file has been written to since it was opened.
  void require_unchanged() const;

 private:
  void read_plain(engine::Range rows, engine::ElementType type, std::span<std::byte> out);
  /// These read as many of the rows as one window holds, and give that count.
  std::uint64_t read_from_window(engine::Range rows, engine::ElementType type, std::byte* out);
  std::uint64_t read_from_band(engine::Range rows, engine::ElementType type, std::byte* out);

  WindowCache& cache_;
  ArrayHeader header_;
  std::size_t number_ = 0;
  std::optional<File> file_;
  engine::Bytes buffer_;
  std::unique_ptr<Decoder> decoder_;
  std::shared_ptr<DecodedWindow> window_;
  std::span<const std::byte> window_values_;
  engine::Range window_rows_;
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
