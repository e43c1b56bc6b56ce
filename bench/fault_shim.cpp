// Preloaded into mixtide by the fault tests, to watch its reads and to break its writes.
//
//   FAULT_READ_LOG=FILE    Each read of a megabyte or more takes FAULT_READ_MS, and appends a byte to FILE.
//   FAULT_FOLDER=DIR       Writes, allocations, syncs and renames under DIR are counted from 1.
//   FAULT_AT=N             The Nth of them meets the fault, which is noted on standard error.
//   FAULT_KIND=once|full|kill   It fails; it and all later writes find the disk full; or the process dies.
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

namespace {

std::string_view setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

long number(const char* name) { return std::atol(setting(name).data()); }

template <class Function>
Function* original(Function* /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
}

bool watched(int descriptor) {
  const std::string_view folder = setting("FAULT_FOLDER");
  if (folder.empty()) return false;
  char path[4096];
  const ssize_t size = ::readlink(("/proc/self/fd/" + std::to_string(descriptor)).c_str(), path, sizeof path);
  return size > 0 && std::string_view(path, static_cast<std::size_t>(size)).starts_with(folder);
}

/// Counts a call. True, with errno set, if it is to fail.
bool fails(const char* call, bool needs_space) {
  static std::atomic<long> calls = 0;
  const long count = ++calls;
  const std::string_view kind = setting("FAULT_KIND");
  if (count == number("FAULT_AT")) std::fprintf(stderr, "fault in %s\n", call);
  if (count == number("FAULT_AT") && kind == "kill") std::raise(SIGKILL);
  const bool failing =
      kind == "full" ? needs_space && count >= number("FAULT_AT") : count == number("FAULT_AT");
  if (failing) errno = kind == "full" ? ENOSPC : EIO;
  return failing;
}

}  // namespace

extern "C" {

ssize_t pread(int descriptor, void* data, size_t size, off_t offset) {
  if (size >= 1 << 20 && !setting("FAULT_READ_LOG").empty()) {
    const int log = ::open(setting("FAULT_READ_LOG").data(), O_WRONLY | O_APPEND);
    if (::write(log, ".", 1) != 1) std::abort();
    ::close(log);
    ::usleep(static_cast<useconds_t>(1000 * number("FAULT_READ_MS")));
  }
  return original(pread, "pread")(descriptor, data, size, offset);
}

ssize_t write(int descriptor, const void* data, size_t size) {
  return watched(descriptor) && fails("write", true) ? -1 : original(write, "write")(descriptor, data, size);
}

ssize_t pwrite(int descriptor, const void* data, size_t size, off_t offset) {
  if (watched(descriptor) && fails("pwrite", true)) return -1;
  return original(pwrite, "pwrite")(descriptor, data, size, offset);
}

int posix_fallocate(int descriptor, off_t offset, off_t size) {
  if (watched(descriptor) && fails("fallocate", true)) return errno;
  return original(posix_fallocate, "posix_fallocate")(descriptor, offset, size);
}

int fsync(int descriptor) {
  return watched(descriptor) && fails("fsync", false) ? -1 : original(fsync, "fsync")(descriptor);
}

int rename(const char* from, const char* to) noexcept {
  return !setting("FAULT_FOLDER").empty() && fails("rename", false) ? -1
                                                                    : original(rename, "rename")(from, to);
}

}  // extern "C"
