#pragma once

#include <hdf5.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <mixtide/error.hpp>

/// A thin layer on the HDF5 library, which is not thread-safe: hold a Lock around every use of it, and of
/// anything here but a Handle's destructor.
namespace mixtide::io::hdf5 {

/// Nests. Also keeps the library from printing its errors.
class Lock {
 public:
  Lock();

 private:
  std::lock_guard<std::recursive_mutex> guard_;
};

/// Throws an Error with the library's deepest reason for the call that has just failed.
[[noreturn]] void fail();

template <class Status>
Status check(Status status) {
  if (status < 0) fail();
  return status;
}

/// Owns an identifier of any kind.
class Handle {
 public:
  Handle() = default;
  explicit Handle(hid_t id) : id_(check(id)) {}
  Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Handle();

  /// Unlike the destructor, reports a failure.
  void close();
  operator hid_t() const { return id_; }

 private:
  hid_t id_ = H5I_INVALID_HID;
};

using Shape = std::vector<std::uint64_t>;

/// Access without file locks, which many network file systems refuse.
Handle file_access();
Handle open_file(const std::filesystem::path& path);
/// Makes the library read a file from open_file() through a copy of `descriptor`. It keeps one descriptor for
/// all who have a file open, so opening the file again would not replace one that has gone stale.
void renew_descriptor(hid_t file, int descriptor);
/// Its objects carry no times, so that equal contents give equal bytes.
Handle create_file(const std::filesystem::path& path, hid_t access);

/// Whether every link on the way exists.
bool exists(hid_t file, const std::string& name);
/// A dataset without a dataspace has the shape {0}.
Shape shape_of(hid_t dataset);
/// A dataspace of that shape; scalar if it is empty.
Handle make_space(const Shape& shape);
void select(hid_t space, const Shape& start, const Shape& count);

/// Contiguous, with its place in the file fixed at once and nothing written to it.
Handle create_dataset(hid_t file, const std::string& name, hid_t type, const Shape& shape);
/// Writes `count` items of the first axis.
void write_rows(hid_t dataset, hid_t memory_type, std::uint64_t first, std::uint64_t count,
                const void* values);

/// UTF-8, of so many bytes or H5T_VARIABLE.
Handle text_type(std::size_t bytes);
void write_attribute(hid_t object, const std::string& name, const std::string& text);
void write_attribute(hid_t object, const std::string& name, std::int64_t number);
/// The attributes that are one string each.
std::map<std::string, std::string> text_attributes(hid_t object);
/// Empty unless the attribute is a list of up to `most` strings, or just one.
std::vector<std::string> text_list_attribute(hid_t object, const std::string& name, std::size_t most);
/// Nothing unless the attribute is one number.
std::optional<std::int64_t> integer_attribute(hid_t object, const std::string& name);

}  // namespace mixtide::io::hdf5
