#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <mixtide/engine/context.hpp>

#include "hdf5.hpp"

/// An HDF5 file whose arrays all ranks write, item by item along their first axis.
namespace mixtide::io {

enum class Stored : std::uint8_t { int32, int64, float32, float64 };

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
