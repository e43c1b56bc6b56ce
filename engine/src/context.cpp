#include <mixtide/engine/context.hpp>

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/task_arena.h>

#include <optional>
#include <string>

#include <mixtide/limits.hpp>

namespace mixtide::engine {

/// One thread more than computes, because a blocking read occupies its thread. None is set aside for the
/// caller of a pass, which talks to the other ranks meanwhile.
struct Runtime::Arena {
  explicit Arena(std::size_t threads) : arena(static_cast<int>(threads + 1), 0) {
    // oneTBB starts one thread fewer than there are cores unless told otherwise. Never lower the program's
    // limit.
    const std::size_t with_caller = threads + 2;
    if (with_caller > static_cast<std::size_t>(tbb::info::default_concurrency())) {
      parallelism.emplace(tbb::global_control::max_allowed_parallelism, with_caller);
    }
  }

  std::optional<tbb::global_control> parallelism;
  tbb::task_arena arena;
};

Runtime::Runtime(std::uint64_t memory, std::size_t threads) : budget_(memory), threads_(threads) {
  if (threads == 0 || threads > limits::threads) {
    throw UsageError("--threads must be from 1 to " + std::to_string(limits::threads));
  }
}

Runtime::~Runtime() = default;

void Runtime::in_arena(const std::function<void()>& work) {
  std::call_once(started_, [this] { arena_ = std::make_unique<Arena>(threads_); });
  arena_->arena.execute(work);
}

void Context::check_cancelled() const {
  if (out_of_time()) throw Stopped("stopped at the time limit, before the work was finished");
  if (cancelled()) throw Stopped("stopped before the work was finished");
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
