#include <mixtide/io/output_lock.hpp>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <thread>

#include <mixtide/engine/trace.hpp>
#include <mixtide/io/output_file.hpp>

#include "file.hpp"

namespace mixtide::io {
namespace {

namespace fs = std::filesystem;

/// The ranks of a job whose launcher was killed take a moment to end.
constexpr double seconds_of_patience = 3;

/// False if the holder removed the file between our opening and locking it.
bool still_named(const Descriptor& file, const fs::path& path) {
  struct stat opened = {};
  struct stat named = {};
  return ::fstat(file.get(), &opened) == 0 && ::stat(path.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

std::string holder_of(const Descriptor& file) {
  std::array<char, 300> text{};
  return ::pread(file.get(), text.data(), text.size() - 1, 0) > 0 ? fmt::format(" ({})", text.data()) : "";
}

void sign(const Descriptor& file) {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  const std::string text = fmt::format("process {} on {}", ::getpid(), host.data());
  // The name only improves a message, so a full disk does no harm here.
  if (::ftruncate(file.get(), 0) == 0) std::ignore = ::pwrite(file.get(), text.data(), text.size(), 0);
}

}  // namespace

struct OutputLock::Held {
  Held(fs::path name, Descriptor opened) : path(std::move(name)), file(std::move(opened)) {}
  ~Held() { ::unlink(path.c_str()); }
  fs::path path;
  Descriptor file;
};

OutputLock::OutputLock(const fs::path& output) {
  if (is_stream(output)) return;
  std::error_code error;
  const fs::path target = fs::weakly_canonical(fs::absolute(output), error);
  if (error) return;
  const fs::path path = target.parent_path() / fmt::format(".{}.lock", target.filename().string());
  for (const engine::Stopwatch clock;; std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
    Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
    if (file.get() < 0) return;
    const bool locked = ::flock(file.get(), LOCK_EX | LOCK_NB) == 0;
    if (locked ? still_named(file, path) : errno != EWOULDBLOCK) {
      sign(file);
      held_ = std::make_unique<Held>(path, std::move(file));
      return;
    }
    if (clock.seconds() > seconds_of_patience) {
      throw Error(fmt::format("another job{} is writing {}. Wait for it, end it, or choose another output.",
                              holder_of(file), output.string()));
    }
  }
}

OutputLock::OutputLock(OutputLock&& other) noexcept = default;
OutputLock& OutputLock::operator=(OutputLock&& other) noexcept = default;
OutputLock::~OutputLock() = default;

}  // namespace mixtide::io
