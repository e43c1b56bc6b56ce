#include <mixtide/engine/context.hpp>

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/task_arena.h>
#include <unistd.h>

#include <optional>
#include <string>

#include <mixtide/limits.hpp>

namespace mixtide::engine {
namespace {

std::atomic<pid_t> process_with_threads = 0;

}  // namespace

/// Two, because a thread with nothing to read would be woken for every batch and spin on a core that
/// computes. No place is set aside for the caller of a pass, which talks to the other ranks meanwhile.
struct Runtime::Arenas {
  explicit Arenas(std::size_t threads)
      : computing(static_cast<int>(threads), 0), reading(static_cast<int>(threads + 1), 0) {
    // oneTBB starts one thread fewer than there are cores unless told otherwise. Never lower the program's
    // limit.
    const std::size_t with_caller = threads + 2;
    if (with_caller > static_cast<std::size_t>(tbb::info::default_concurrency())) {
      parallelism.emplace(tbb::global_control::max_allowed_parallelism, with_caller);
    }
  }

  std::optional<tbb::global_control> parallelism;
  tbb::task_arena computing;
  tbb::task_arena reading;
};

Runtime::Runtime(std::uint64_t memory, std::size_t threads) : budget_(memory), threads_(threads) {
  if (threads == 0 || threads > limits::threads) {
    throw UsageError("--threads must be from 1 to " + std::to_string(limits::threads));
  }
}

Runtime::~Runtime() = default;

bool Runtime::has_threads() { return process_with_threads == 0 || process_with_threads == getpid(); }

Runtime::Arenas& Runtime::arenas() {
  if (!has_threads()) {
    throw Error(
        "this needs threads, which a process cannot have if it was forked after mixtide had started some. "
        "Start a new process instead; in Python, with the 'spawn' or 'forkserver' method.");
  }
  std::call_once(started_, [this] {
    process_with_threads = getpid();
    arenas_ = std::make_unique<Arenas>(threads_);
  });
  return *arenas_;
}

void Runtime::in_arena(bool reads, const std::function<void()>& work) {
  (reads ? arenas().reading : arenas().computing).execute(work);
}

void Runtime::in_background(std::function<void()> work) { arenas().computing.enqueue(std::move(work)); }

void Context::check_cancelled() const {
  if (!cancelled()) return;
  if (out_of_time()) throw Stopped("stopped at the time limit, before the work was finished");
  throw Stopped("stopped before the work was finished");
}

void Context::say(Severity severity, std::string_view text) const {
  if (job_.observer == nullptr || !ranks_.is_root()) return;
  const std::lock_guard lock(job_.observer_mutex);
  job_.observer->message(severity, text);
}

void Context::progress(const Progress& progress) const {
  if (job_.observer == nullptr || !ranks_.is_root()) return;
  const std::lock_guard lock(job_.observer_mutex);
  job_.observer->progress(progress);
}

}  // namespace mixtide::engine
