// A library for LD_PRELOAD that makes calls on some files fail, as a network file system may.
//
//   FLAKY="TEXT FIRST COUNT ERRNO"
//
// Of the calls to open, pread and rename on paths that hold TEXT, counted from 0, COUNT fail from FIRST on. A
// descriptor that has failed stays stale, so only opening the file again helps. Each failure is logged.
// With ERRNO 0 nothing fails, but large reads come back with one wrong bit.

#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

struct Plan {
  char text[256] = {};
  long first = 0;
  long count = 0;
  int error = 0;

  Plan() {
    if (const char* words = std::getenv("FLAKY"))
      std::sscanf(words, "%255s %ld %ld %d", text, &first, &count, &error);
  }
};

const Plan& given_plan() {
  static const Plan plan;
  return plan;
}

bool fails(const char* path, bool stale) {
  const Plan& plan = given_plan();
  static std::atomic<long> calls = 0;
  if (plan.error == 0 || std::strstr(path, plan.text) == nullptr) return false;
  const long call = calls++;
  if (!stale && (call < plan.first || call >= plan.first + plan.count)) return false;
  std::fputs("flaky: failed\n", stderr);
  errno = plan.error;
  return true;
}

template <class Function>
Function* next(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

extern "C" {

int open(const char* path, int flags, ...) {
  va_list arguments;
  va_start(arguments, flags);
  const mode_t mode =
      (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
  va_end(arguments);
  return fails(path, false) ? -1 : next<decltype(open)>("open")(path, flags, mode);
}

ssize_t pread(int descriptor, void* out, size_t count, off_t offset) {
  char link[64];
  char path[4096] = {};
  std::snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  // O_APPEND means nothing to a reader, so it can mark what is stale.
  const int flags = fcntl(descriptor, F_GETFL);
  if (readlink(link, path, sizeof path - 1) > 0 && fails(path, (flags & O_APPEND) != 0)) {
    fcntl(descriptor, F_SETFL, flags | O_APPEND);
    return -1;
  }
  const ssize_t got = next<decltype(pread)>("pread")(descriptor, out, count, offset);
  const Plan& plan = given_plan();
  if (plan.error == 0 && plan.count > 0 && got > 1 << 16 && std::strstr(path, plan.text) != nullptr)
    *static_cast<char*>(out) ^= 1;
  return got;
}

int rename(const char* from, const char* to) noexcept {
  return fails(from, false) || fails(to, false) ? -1
                                                : next<int(const char*, const char*)>("rename")(from, to);
}

int open64(const char* path, int flags, ...) __attribute__((alias("open")));
ssize_t pread64(int descriptor, void* out, size_t count, off_t offset) __attribute__((alias("pread")));
}
