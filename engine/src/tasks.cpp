#include <mixtide/engine/tasks.hpp>

#include <bit>
#include <condition_variable>
#include <exception>
#include <numeric>
#include <utility>

#include <mixtide/engine/catalog.hpp>

#include "scheduler.hpp"

namespace mixtide::engine {
namespace {

/// One rank's threads, which take tasks from the front of a range. Other ranks may take from its back.
class TaskQueue {
 public:
  TaskQueue(const Context& context, std::size_t threads, const TaskWork& work)
      : context_(context), work_(work), threads_(threads), resting_(threads) {
    std::iota(resting_.begin(), resting_.end(), 0);
    // It throws, which launch() must not.
    if (!Runtime::has_threads()) context.job().runtime.in_background([] {});
  }
  TaskQueue(const TaskQueue&) = delete;
  TaskQueue& operator=(const TaskQueue&) = delete;
  ~TaskQueue() {
    std::unique_lock lock(mutex_);
    left_ = {};
    changed_.wait(lock, [&] { return resting_.size() == threads_; });
  }

  /// Only when hungry.
  void take(Range tasks) {
    const std::lock_guard lock(mutex_);
    if (error_) return;
    left_ = tasks;
    for (const std::size_t worker : std::exchange(resting_, {})) launch(worker);
  }

  Range give_half() {
    const std::lock_guard lock(mutex_);
    const Range given{left_.end - (left_.size() + 1) / 2, left_.end};
    left_.end = given.first;
    return given;
  }

  /// Waits for a while until a thread rests, or with `for_all` until all do.
  void wait(bool for_all) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::milliseconds(100),
                      [&] { return resting_.size() >= (for_all ? threads_ : 1); });
  }

  bool hungry() {
    const std::lock_guard lock(mutex_);
    return !error_ && !resting_.empty();
  }

  /// True while no task is under way. Then it rethrows the error of the earliest task that failed.
  bool idle() {
    const std::lock_guard lock(mutex_);
    if (resting_.size() < threads_) return false;
    if (error_) std::rethrow_exception(error_);
    return true;
  }

  std::int64_t done() const { return done_; }

 private:
  /// Each task is queued anew, so that stages which overlap take turns on the threads.
  void launch(std::size_t worker) {
    if (left_.size() == 0) {
      resting_.push_back(worker);
      changed_.notify_all();
      return;
    }
    context_.job().runtime.in_background([this, worker, task = left_.first++] { perform(worker, task); });
  }

  void perform(std::size_t worker, std::uint64_t task) {
    std::exception_ptr error;
    try {
      context_.check_cancelled();
      work_(worker, task);
      ++done_;
    } catch (...) {
      error = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    if (error && (!error_ || task < failed_task_)) {
      error_ = std::move(error);
      failed_task_ = task;
      left_ = {};
    }
    error = nullptr;
    launch(worker);
  }

  const Context& context_;
  const TaskWork& work_;
  std::size_t threads_;
  std::atomic<std::int64_t> done_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  Range left_;
  std::vector<std::size_t> resting_;
  std::exception_ptr error_;
  std::uint64_t failed_task_ = 0;
};

/// Passes tasks between ranks. Questions are asked between pulses, so none is under way once all have met.
class TaskTrade {
 public:
  TaskTrade(Communicator& ranks, TaskQueue& queue)
      : ranks_(ranks), queue_(queue), partners_(partners_of(ranks.rank(), ranks.size())) {
    if (partners_.empty()) return;
    ranks_.answer_with([&queue](const Note&) { return std::bit_cast<Note>(queue.give_half()); });
  }
  TaskTrade(const TaskTrade&) = delete;
  TaskTrade& operator=(const TaskTrade&) = delete;
  ~TaskTrade() {
    if (!partners_.empty()) ranks_.answer_with(nullptr);
  }

  /// Whether a partner had tasks to spare.
  bool fetch() {
    for (const int partner : partners_) {
      const auto given = std::bit_cast<Range>(ranks_.ask(partner, {}));
      if (given.size() == 0) continue;
      queue_.take(given);
      return true;
    }
    return false;
  }

 private:
  Communicator& ranks_;
  TaskQueue& queue_;
  std::vector<int> partners_;
};

}  // namespace

void run_tasks(Context& context, const Tasks& tasks, const TaskWork& work) {
  Communicator& ranks = context.ranks();
  const Trace::Scope scope(context.trace(), tasks.label);
  const Stopwatch clock;
  const auto start_of = [&](int rank) {
    return static_cast<std::uint64_t>(static_cast<__uint128_t>(tasks.count) * rank / ranks.size());
  };
  ranks.together([&] {
    TaskQueue queue(context, tasks.threads, work);
    queue.take({start_of(ranks.rank()), start_of(ranks.rank() + 1)});
    TaskTrade trade(ranks, queue);
    for (Communicator::Pulse pulse{.busy_ranks = 1}; pulse.busy_ranks > 0;) {
      queue.wait(false);
      if (queue.hungry() && !trade.fetch()) queue.wait(true);
      const bool idle = queue.idle();
      context.check_cancelled();
      pulse = ranks.pulse(!idle, queue.done());
      const auto done = static_cast<std::uint64_t>(pulse.work_done);
      if (done < tasks.count) context.progress({tasks.label, tasks.unit, done, tasks.count, clock.seconds()});
    }
    context.progress({tasks.label, tasks.unit, tasks.count, tasks.count, clock.seconds()});
  });
}

void run_local_tasks(const Context& context, std::uint64_t count, std::size_t threads, const TaskWork& work) {
  TaskQueue queue(context, threads, work);
  queue.take({0, count});
  while (!queue.idle()) queue.wait(true);
}

}  // namespace mixtide::engine
