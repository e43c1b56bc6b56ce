#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include <mixtide/error.hpp>

namespace mixtide::io {

/// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();
  int get() const { return number_; }

 private:
  int number_;
};

/// A regular file open for reading. Its errors give the cause alone; naming() adds which file it is.
class File {
 public:
  explicit File(std::filesystem::path path);
  /// Nothing if there is no such file. Any other failure throws.
  static std::optional<File> if_present(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  std::uint64_t size() const { return size_; }
  /// A hash of its size and of when it was last written.
  std::uint32_t stamp() const { return stamp_; }
  /// Tells this file in this state from all others, also from a copy with the same stamp. It is 0, which
  /// tells nothing, for a file so fresh that another write could leave its times as they are.
  std::uint64_t identity() const { return identity_; }
  /// Whether it has been written to since it was opened.
  bool changed() const;
  int descriptor() const { return descriptor_.get(); }
  /// Fills `out`, or throws.
  void read(std::uint64_t offset, std::span<std::byte> out) const;
  /// Up to `count` bytes.
  std::string text(std::uint64_t offset, std::size_t count) const;
  /// Throws unless the file holds `count` bytes from `offset`.
  void require_bytes(std::uint64_t offset, std::uint64_t count) const;

 private:
  std::filesystem::path path_;
  Descriptor descriptor_;
  std::uint64_t size_ = 0;
  std::uint32_t stamp_ = 0;
  std::uint64_t identity_ = 0;
};

/// File::identity() without opening the file; 0 on any failure.
std::uint64_t identity_of(const std::filesystem::path& path);

/// File::stamp() without opening the file; 0 if there is no such file.
std::uint32_t stamp_of(const std::filesystem::path& path);

/// Throws a StorageError.
[[noreturn]] void refuse_changed_file();

/// Runs `work`, and puts `name` before the message of any Error.
template <class Work>
decltype(auto) naming(const std::string& name, Work&& work) {
  try {
    return work();
  } catch (const Stopped&) {
    throw;
  } catch (const Error& error) {
    throw Error(name + ": " + error.what());
  }
}

/// What errno stands for.
std::string system_message();

void make_folders(const std::filesystem::path& folder);

/// Throws unless a stored format version is one from 1 to `newest`.
void require_known_version(std::int64_t version, std::int64_t newest);

}  // namespace mixtide::io
