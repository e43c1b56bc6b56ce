#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include <mixtide/engine/archive.hpp>

namespace mixtide::engine {

class Stopwatch {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// What one rank did and when.
struct Timeline {
  struct Span {
    std::uint32_t name = 0;    ///< Index into `names`.
    std::uint32_t thread = 0;  ///< Numbered from 0 in order of appearance.
    double start = 0;          ///< Seconds since the trace began.
    double seconds = 0;
    std::int64_t block = -1;  ///< The first block read or computed; -1 for stages, passes and waits.
  };
  std::vector<std::string> names;
  std::vector<Span> spans;
  std::uint64_t dropped = 0;  ///< Spans left out to keep the trace's memory bounded.

  void transfer(Archive& archive) { archive(names, spans, dropped); }
};

/// Collects a Timeline from many threads, in bounded memory: spans of blocks are the first to be dropped.
class Trace {
 public:
  static constexpr std::size_t most_spans = 100'000;
  /// Enough to hold the timeline and one copy in transit.
  static constexpr std::uint64_t bytes = 3 * most_spans * sizeof(Timeline::Span);

  /// Records its own lifetime; does nothing if the trace is null.
  class Scope {
   public:
    Scope(Trace* trace, std::string_view name, std::int64_t block = -1);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Trace* trace_;
    std::string_view name_;
    std::int64_t block_;
    double start_;
  };

  Timeline take();

 private:
  void record(std::string_view name, double start, std::int64_t block);

  Stopwatch clock_;
  std::mutex mutex_;
  Timeline timeline_;
  std::map<std::string, std::uint32_t, std::less<>> names_;
  std::map<std::thread::id, std::uint32_t> threads_;
};

}  // namespace mixtide::engine
