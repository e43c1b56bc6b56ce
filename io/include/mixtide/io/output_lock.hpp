#pragma once

#include <filesystem>
#include <memory>

namespace mixtide::io {

/// Keeps other jobs from writing the same output, by a lock on a hidden file beside it. The system releases
/// it if the process dies. On a file system without locks, and for a device or a pipe, it does nothing.
class OutputLock {
 public:
  /// Throws an Error that names the holder, if another job has it.
  explicit OutputLock(const std::filesystem::path& output);
  OutputLock(OutputLock&& other) noexcept;
  OutputLock& operator=(OutputLock&& other) noexcept;
  ~OutputLock();

 private:
  struct Held;
  std::unique_ptr<Held> held_;
};

}  // namespace mixtide::io
