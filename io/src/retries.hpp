#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <string>

#include <mixtide/engine/context.hpp>

namespace mixtide::io {

/// A fault of the storage rather than of a sample, so never a reason to leave a sample out.
class StorageError : public Error {
 public:
  using Error::Error;
};

/// Tells Retries::run on this thread that a system call has failed with this errno. Libraries wrap such
/// failures in other words, or swallow them, so an exception could not carry it.
void notice_system_error(int code);

/// Repeats work that met an error which may pass, as those of a network file system do. Thread-safe.
class Retries {
 public:
  /// Calls `work` until it meets no such error, whether it then returns or throws; when `again`, it must
  /// forget its last try and open its file anew. Throws a StorageError after the last try.
  void run(const std::function<std::string()>& name, const std::function<void(bool again)>& work);

  /// Collective. Warns of the work on any rank that has needed several tries since the last call.
  void warn(engine::Context& context);

 private:
  struct Tally {
    std::uint64_t count = 0;
    std::string first;

    void transfer(engine::Archive& archive) { archive(count, first); }
  };

  std::mutex mutex_;
  Tally tally_;
};

}  // namespace mixtide::io
