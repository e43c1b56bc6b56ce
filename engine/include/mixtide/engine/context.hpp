#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string_view>

#include <mixtide/engine/budget.hpp>
#include <mixtide/engine/communicator.hpp>
#include <mixtide/engine/effort.hpp>
#include <mixtide/engine/trace.hpp>
#include <mixtide/observer.hpp>

namespace mixtide::engine {

/// What all jobs of a process share: one memory budget and one set of oneTBB threads, started on first use.
class Runtime {
 public:
  /// Throws UsageError unless `threads` is from 1 to limits::threads.
  Runtime(std::uint64_t memory, std::size_t threads);
  ~Runtime();

  Budget& budget() { return budget_; }
  std::size_t threads() const { return threads_; }
  /// False in a process that was forked after threads had started: oneTBB has none there, and would wait for
  /// ever. Passes then run on the caller's thread, and the next two throw an Error.
  static bool has_threads();
  /// Calls `work` inside an arena, so that flow graphs made there run on its threads. A blocking read
  /// occupies its thread, so work that `reads` gets one more than compute.
  void in_arena(bool reads, const std::function<void()>& work);
  /// Queues `work`, which must not throw, for the threads that compute.
  void in_background(std::function<void()> work);

 private:
  struct Arenas;
  Arenas& arenas();

  Budget budget_;
  std::size_t threads_;
  std::once_flag started_;
  std::unique_ptr<Arenas> arenas_;
};

/// What all stages of one command or library call share on this rank.
struct Job {
  Runtime& runtime;
  Observer* observer = nullptr;
  Trace* trace = nullptr;
  std::stop_token stop = {};  ///< The caller's way to cancel, from any thread of any one rank.
  /// Counts as a request to stop once it has passed.
  std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();

  std::atomic<bool> abandoned = false;  ///< A stage has failed, so the others should end. For good.
  std::mutex observer_mutex = {};
  EffortTally effort = {};
};

/// What a stage works with: its job, and its own communicator.
class Context {
 public:
  Context(Job& job, Communicator& ranks) : job_(job), ranks_(ranks) {}

  Job& job() const { return job_; }
  Communicator& ranks() const { return ranks_; }
  Budget& budget() const { return job_.runtime.budget(); }
  Trace* trace() const { return job_.trace; }

  bool cancelled() const { return job_.abandoned || job_.stop.stop_requested() || out_of_time(); }
  bool out_of_time() const { return std::chrono::steady_clock::now() > job_.deadline; }
  /// Throws Stopped if the job was cancelled. Call it now and then in long work outside passes.
  void check_cancelled() const;

  /// These reach the observer from the group's first rank and do nothing on the others.
  void detail(std::string_view text) const { say(Severity::detail, text); }
  void note(std::string_view text) const { say(Severity::note, text); }
  void warn(std::string_view text) const { say(Severity::warning, text); }
  void progress(const Progress& progress) const;

 private:
  void say(Severity severity, std::string_view text) const;

  Job& job_;
  Communicator& ranks_;
};

}  // namespace mixtide::engine
