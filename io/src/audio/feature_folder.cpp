#include <mixtide/io/feature_folder.hpp>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <atomic>
#include <cerrno>

#include <mixtide/engine/stall.hpp>
#include <mixtide/io/inputs.hpp>

#include "file.hpp"
#include "hdf5.hpp"

namespace mixtide::io {
namespace {

namespace fs = std::filesystem;

constexpr int feature_format_version = 1;

std::int64_t hash_of_row(std::span<const std::byte> row) {
  return static_cast<std::int64_t>(XXH3_64bits(row.data(), row.size()));
}

class HiddenFile final : public ScratchFile {
 public:
  /// Makes the file unless it is there.
  HiddenFile(fs::path path, fs::path output)
      : path_(std::move(path)),
        output_(std::move(output)),
        descriptor_(::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
    if (descriptor_.get() < 0) fail(system_message());
  }
  ~HiddenFile() override {
    if (!path_.empty()) ::unlink(path_.c_str());
  }

  void write(std::uint64_t offset, std::span<const std::byte> bytes) override {
    move(::pwrite, offset, bytes);
  }
  void read(std::uint64_t offset, std::span<std::byte> bytes) override { move(::pread, offset, bytes); }

  /// A link in the output's place is replaced, not followed.
  void become_output() {
    if (::rename(path_.c_str(), output_.c_str()) != 0) {
      if (errno != ENOENT) fail(system_message());
      make_folders(output_.parent_path());
      if (::rename(path_.c_str(), output_.c_str()) != 0) fail(system_message());
    }
    path_.clear();
  }

 private:
  template <class Call, class Byte>
  void move(Call call, std::uint64_t offset, std::span<Byte> bytes) {
    const engine::Vigil vigil([&] { return "writing " + output_.string(); });
    for (std::size_t done = 0; done < bytes.size();) {
      const ssize_t count =
          call(descriptor_.get(), &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
      if (count == 0) fail("a temporary file was cut short");
      if (count < 0 && errno != EINTR) fail(system_message());
      if (count > 0) done += static_cast<std::size_t>(count);
    }
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw Error(fmt::format("cannot write {}: {}", output_.string(), cause));
  }

  fs::path path_;
  fs::path output_;
  Descriptor descriptor_;
};

/// Calls `work` with the HDF5 library to itself.
template <class Work>
auto on_feature_file(const fs::path& path, const Work& work) {
  const engine::Vigil vigil([&] { return "opening " + path.string(); });
  const hdf5::Lock lock;
  return naming("cannot write " + path.string(), work);
}

}  // namespace

/// One rank's folder of unfinished files. It holds a lock on a file beside that, which tells other jobs that
/// it is alive.
class FeatureFolder::Drafts {
 public:
  static constexpr const char* home = ".mixtide-drafts";

  static void remove_dead(const fs::path& folder) {
    std::error_code error, ignored;
    for (fs::directory_iterator next(folder / home, error); !error && next != fs::end(next);
         next.increment(error)) {
      const Descriptor lock(::open(next->path().c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
      if (lock.get() < 0 || ::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) continue;
      fs::remove_all(files_of(next->path()), ignored);
      fs::remove(next->path(), ignored);
    }
  }

  explicit Drafts(const fs::path& folder) {
    const auto fail = [&] {
      throw Error(fmt::format("cannot write in {}: {}", folder.string(), system_message()));
    };
    // Another job may remove the home while it is empty, or the lock's file before it is locked.
    for (bool held = false; !held;) {
      if (::mkdir((folder / home).c_str(), 0777) != 0 && errno != EEXIST) fail();
      lock_name_ = folder / home / "XXXXXX";
      lock_ = Descriptor(::mkostemp(lock_name_.data(), O_CLOEXEC));
      if (lock_.get() < 0 && (errno != ENOENT || fs::is_symlink(folder / home))) fail();
      if (lock_.get() < 0) continue;
      const bool contested = ::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
      held = !contested && ::access(lock_name_.c_str(), F_OK) == 0;
    }
    if (::mkdir(files_of(lock_name_).c_str(), 0777) != 0) fail();
  }

  ~Drafts() {
    std::error_code ignored;
    fs::remove_all(files_of(lock_name_), ignored);
    lock_ = Descriptor();
    ::unlink(lock_name_.c_str());
    ::rmdir(fs::path(lock_name_).parent_path().c_str());
  }

  fs::path next() { return files_of(lock_name_) / fmt::format("{}.tmp", count_++); }

 private:
  static fs::path files_of(const std::string& lock_name) { return lock_name + ".files"; }

  std::string lock_name_;
  Descriptor lock_;
  std::atomic<std::uint64_t> count_ = 0;
};

FeatureFolder::FeatureFolder(engine::Context& context, fs::path folder) : folder_(std::move(folder)) {
  context.ranks().together([&] {
    if (!context.ranks().is_root()) return;
    make_folders(folder_);
    Drafts::remove_dead(folder_);
  });
  context.ranks().together([&] { drafts_ = std::make_unique<Drafts>(folder_); });
}

FeatureFolder::~FeatureFolder() = default;

std::optional<FeatureFolder::Finished> FeatureFolder::find(const std::string& name,
                                                           const std::string& fingerprint) const try {
  const fs::path path = folder_ / (name + ".h5");
  return on_feature_file(path, [&]() -> std::optional<Finished> {
    std::error_code ignored;
    if (!fs::is_regular_file(path, ignored)) return {};
    const hdf5::Handle file = hdf5::open_file(path);
    std::map<std::string, std::string> texts = hdf5::text_attributes(file);
    if (texts["fingerprint"] != fingerprint ||
        hdf5::integer_attribute(file, "format_version") != feature_format_version) {
      return {};
    }
    const hdf5::Handle array(H5Dopen2(file, "array", H5P_DEFAULT));
    const hdf5::Shape shape = hdf5::shape_of(array);
    if (shape.empty()) return {};
    if (shape[0] > 0) {
      const std::uint64_t bytes = H5Dget_storage_size(array);
      const std::uint64_t row_bytes = std::min<std::uint64_t>(bytes / shape[0], 1 << 20);
      const std::string row = File(path).text(H5Dget_offset(array) + bytes - row_bytes, row_bytes);
      if (hdf5::integer_attribute(file, "last_row_hash") != hash_of_row(std::as_bytes(std::span(row))))
        return {};
    }
    return Finished{shape[0], texts["skipped"]};
  });
} catch (const Error&) {
  return {};
}

void FeatureFolder::write(const std::string& name, const FeatureHeader& header,
                          const std::function<void(const Append&)>& produce) const {
  const fs::path output = folder_ / (name + ".h5");
  const fs::path draft = drafts_->next();
  hdf5::Handle file;
  std::uint64_t offset = 0;
  std::size_t row_bytes = header.shape.size() > 1 ? header.shape[1] : 1;
  on_feature_file(output, [&] {
    file = hdf5::create_file(draft, hdf5::file_access());
    hdf5::write_attribute(file, "format_version", feature_format_version);
    hdf5::write_attribute(file, front_end_attribute, header.front_end);
    hdf5::write_attribute(file, "fingerprint", header.fingerprint);
    if (!header.skipped.empty()) hdf5::write_attribute(file, "skipped", header.skipped);
    const hid_t types[] = {H5T_NATIVE_FLOAT, H5T_NATIVE_DOUBLE, H5T_NATIVE_INT64};
    const hid_t type = types[static_cast<int>(header.type)];
    row_bytes *= H5Tget_size(type);
    offset = H5Dget_offset(hdf5::create_dataset(file, "array", type, header.shape));
  });

  // The rows pass the library by, so that threads write side by side.
  HiddenFile rows(draft, output);
  std::int64_t last_row_hash = 0;
  if (header.shape[0] > 0) {
    produce([&](std::span<const std::byte> bytes) {
      rows.write(offset, bytes);
      offset += bytes.size();
      last_row_hash = hash_of_row(bytes.last(row_bytes));
    });
  }
  on_feature_file(output, [&] {
    hdf5::write_attribute(file, "last_row_hash", last_row_hash);
    file.close();
  });
  const engine::Vigil vigil([&] { return "writing " + output.string(); });
  rows.become_output();
}

std::unique_ptr<ScratchFile> FeatureFolder::scratch() const {
  return std::make_unique<HiddenFile>(drafts_->next(), folder_);
}

}  // namespace mixtide::io
