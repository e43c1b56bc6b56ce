#include "file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <system_error>

#include "retries.hpp"

namespace mixtide::io {
namespace {

std::uint32_t stamp_from(const struct stat& status) {
  const std::array<std::int64_t, 3> state{status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
  return XXH32(state.data(), sizeof state, 0);
}

/// The device's number is left out, because it differs between the hosts that mount a file system.
std::uint64_t identity_from(const struct stat& status) {
  using namespace std::chrono;
  const timespec& changed = status.st_ctim;
  const auto age =
      system_clock::now().time_since_epoch() - seconds(changed.tv_sec) - nanoseconds(changed.tv_nsec);
  const milliseconds clock_tick(changed.tv_nsec == 0 ? 2000 : 20);
  if (abs(age) < clock_tick) return 0;
  const std::array<std::int64_t, 6> state{status.st_size,         status.st_mtim.tv_sec,
                                          status.st_mtim.tv_nsec, changed.tv_sec,
                                          changed.tv_nsec,        static_cast<std::int64_t>(status.st_ino)};
  return XXH3_64bits(state.data(), sizeof state);
}

[[noreturn]] void fail(const std::string& what) {
  notice_system_error(errno);
  throw Error(errno == ENOENT ? "no such file" : what + ": " + system_message());
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

// Without O_NONBLOCK, opening a pipe would wait for a writer.
File::File(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status = {};
  if (descriptor_.get() < 0 || ::fstat(descriptor_.get(), &status) != 0) fail("cannot open it");
  if (S_ISDIR(status.st_mode)) throw Error("it is a folder, not a file");
  if (!S_ISREG(status.st_mode)) throw Error("it is a pipe or a device; save its contents to a file");
  size_ = static_cast<std::uint64_t>(status.st_size);
  stamp_ = stamp_from(status);
  identity_ = identity_from(status);
}

std::optional<File> File::if_present(const std::filesystem::path& path) {
  if (::access(path.c_str(), F_OK) != 0 && errno == ENOENT) return std::nullopt;
  return File(path);
}

bool File::changed() const {
  struct stat status = {};
  if (::fstat(descriptor_.get(), &status) != 0) fail("cannot read it");
  return stamp_from(status) != stamp_;
}

std::uint64_t identity_of(const std::filesystem::path& path) {
  struct stat status = {};
  return ::stat(path.c_str(), &status) == 0 ? identity_from(status) : 0;
}

std::uint32_t stamp_of(const std::filesystem::path& path) {
  struct stat status = {};
  if (::stat(path.c_str(), &status) == 0) return stamp_from(status);
  if (errno != ENOENT) fail("cannot read " + path.string());
  return 0;
}

void refuse_changed_file() {
  throw StorageError("it has changed since its header was read; run again once nothing writes to it");
}

void File::read(std::uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = ::pread(descriptor_.get(), out.data(), out.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("cannot read it");
    if (count == 0) throw Error(fmt::format("it is truncated: there is no byte {}", offset));
    offset += static_cast<std::uint64_t>(count);
    out = out.subspan(static_cast<std::size_t>(count));
  }
}

std::string File::text(std::uint64_t offset, std::size_t count) const {
  std::string text(std::min<std::uint64_t>(count, size_ - std::min(offset, size_)), '\0');
  read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

void File::require_bytes(std::uint64_t offset, std::uint64_t count) const {
  if (offset <= size_ && count <= size_ - offset) return;
  throw Error(fmt::format("it is truncated: it has {} bytes, but its header calls for {}; copy it again",
                          size_, offset + count));
}

std::string system_message() { return std::generic_category().message(errno); }

void make_folders(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw Error(fmt::format("cannot make the folder {}: {}", folder.string(), error.message()));
}

void require_known_version(std::int64_t version, std::int64_t newest) {
  if (version < 1) throw Error(fmt::format("it is damaged: its format version is {}", version));
  if (version > newest) {
    throw Error(fmt::format("it has format version {}, but this mixtide reads up to {}; use a newer mixtide",
                            version, newest));
  }
}

}  // namespace mixtide::io
