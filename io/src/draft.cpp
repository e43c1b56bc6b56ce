#include "draft.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <charconv>
#include <memory>
#include <system_error>
#include <vector>

#include <mixtide/io/output_file.hpp>

namespace mixtide::io {
namespace {

namespace fs = std::filesystem;

fs::path folder_of(const fs::path& file) { return file.has_parent_path() ? file.parent_path() : "."; }

/// The number in /proc/self/fd/N, under any name of that folder; else -1.
int descriptor_named_by(const fs::path& link) {
  std::error_code ignored;
  int number = -1;
  if (fs::equivalent(folder_of(link), "/proc/self/fd", ignored)) {
    const std::string name = link.filename();
    std::from_chars(name.data(), name.data() + name.size(), number);
  }
  return number;
}

}  // namespace

bool Draft::is_draft(const fs::path& file) {
  return file.filename().string().starts_with(".mixtide-") && file.extension() == ".tmp";
}

Draft::Draft(fs::path output) : output_(std::move(output)) {
  if (output_.empty()) throw UsageError("the name of an output file is empty");
  find_target();
  std::error_code error;
  const fs::path folder = target_.empty() ? fs::temp_directory_path(error) : folder_of(target_);
  if (error) fail("there is no folder for temporary files; set TMPDIR");
  create(folder);
}

Draft::~Draft() {
  if (!path_.empty()) ::unlink(path_.c_str());
}

void Draft::find_target() {
  struct stat status = {};
  const bool exists = ::stat(output_.c_str(), &status) == 0;
  if (!exists && errno != ENOENT) fail(system_message());
  if (S_ISDIR(status.st_mode) || !output_.has_filename()) fail("it names a folder; give a file's name");

  fs::path target = output_;
  std::error_code error;
  while (fs::is_symlink(target, error)) {  // stat() has shown that the links end.
    own_stream_ = descriptor_named_by(target);
    if (own_stream_ >= 0) return;
    target = folder_of(target) / fs::read_symlink(target, error);
    if (error) fail(error.message());
  }
  if (exists && ::access(output_.c_str(), W_OK) != 0) fail(system_message());
  if (!exists || S_ISREG(status.st_mode)) target_ = target;
}

void Draft::create(const fs::path& folder) {
  static std::atomic<std::uint64_t> drafts = 0;
  fs::path path;
  do {
    path = folder / fmt::format(".mixtide-{}-{}.tmp", ::getpid(), drafts++);
    const int number = ::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (number < 0 && errno == ENOENT && !fs::exists(folder)) {
      fail(fmt::format("the folder {} does not exist; make it first", folder.string()));
    }
    if (number < 0 && errno != EEXIST) fail(system_message());
    descriptor_ = Descriptor(number);
  } while (descriptor_.get() < 0);
  path_ = path;
}

void Draft::append(std::span<const std::byte> bytes) { write_all(descriptor_.get(), bytes); }

void Draft::reserve(std::uint64_t bytes) {
  int error = 0;
  do {
    error = ::posix_fallocate(descriptor_.get(), 0, static_cast<off_t>(bytes));
  } while (error == EINTR);
  if (error != 0)
    fail(fmt::format("{} ({} bytes are needed)", std::generic_category().message(error), bytes));
}

void Draft::make_ready(Sync sync) const {
  struct stat earlier = {};
  if (::stat(target_.c_str(), &earlier) == 0) ::fchmod(descriptor_.get(), earlier.st_mode & ACCESSPERMS);
  if (sync == Sync::yes && ::fsync(descriptor_.get()) != 0) fail(system_message());
}

void Draft::commit(Sync sync) {
  if (target_.empty()) return copy_to_stream();
  make_ready(sync);
  if (::rename(path_.c_str(), target_.c_str()) != 0) fail(system_message());
  path_.clear();
  if (sync == Sync::yes) {
    // The file is whole either way, and not every file system can sync a folder.
    const Descriptor folder(::open(folder_of(target_).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (folder.get() >= 0) ::fsync(folder.get());
  }
}

void Draft::commit_together(std::span<Draft* const> drafts) {
  std::vector<Draft*> files;
  for (Draft* draft : drafts) {
    if (draft->target_.empty()) {
      draft->commit();  // What a stream has got cannot be taken back, so streams come first.
    } else {
      draft->make_ready(Sync::yes);
      files.push_back(draft);
    }
  }
  std::vector<std::unique_ptr<Draft>> earlier;
  try {
    for (const Draft* draft : files) {
      auto aside = std::make_unique<Draft>(draft->output_);
      if (::rename(draft->target_.c_str(), aside->path_.c_str()) == 0) {
        earlier.push_back(std::move(aside));
      } else if (errno != ENOENT) {
        draft->fail(system_message());
      }
    }
    for (Draft* draft : files) draft->commit();
  } catch (...) {
    for (const Draft* draft : files) {
      if (draft->path_.empty()) ::unlink(draft->target_.c_str());
    }
    for (const auto& aside : earlier)
      ::rename(std::exchange(aside->path_, {}).c_str(), aside->target_.c_str());
    throw;
  }
}

void Draft::write_all(int descriptor, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail(system_message());
    if (count > 0) bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
}

void Draft::copy_to_stream() const {
  const Descriptor stream(own_stream_ >= 0 ? ::dup(own_stream_)
                                           : ::open(output_.c_str(), O_WRONLY | O_CLOEXEC));
  if (stream.get() < 0) fail(system_message());
  const File draft(path_);
  constexpr std::size_t piece = 1 << 18;
  for (std::uint64_t offset = 0; offset < draft.size(); offset += piece) {
    const std::string text = draft.text(offset, piece);
    write_all(stream.get(), std::as_bytes(std::span(text)));
  }
}

void Draft::fail(const std::string& cause) const {
  throw Error(fmt::format("cannot write {}: {}", output_.string(), cause));
}

bool is_stream(const fs::path& path) {
  std::error_code error;
  if (fs::status(path, error).type() == fs::file_type::none) return false;  // Such as links in a circle.
  for (fs::path link = path; fs::is_symlink(link, error);
       link = folder_of(link) / fs::read_symlink(link, error)) {
    if (descriptor_named_by(link) >= 0) return true;
  }
  return fs::is_other(path, error);
}

OutputFile::OutputFile(fs::path path) : path_(std::move(path)) { Draft(path_).reserve(1); }

void OutputFile::write(std::span<const std::byte> bytes) const {
  Draft draft(path_);
  draft.append(bytes);
  draft.commit();
}

void OutputFile::write_in_pieces(const std::function<void(const Append&)>& produce) const {
  Draft draft(path_);
  produce([&](std::string_view text) { draft.append(std::as_bytes(std::span(text))); });
  draft.commit();
}

}  // namespace mixtide::io
