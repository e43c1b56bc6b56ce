#pragma once

#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>
#include <utility>

namespace mixtide::app {

/// Does a waiting caller's work on one and the same thread. The allocator keeps freed memory for the thread
/// that used it, so large trials that moved among oneTBB's threads would leave a copy of theirs with each.
class HomeThread {
 public:
  /// For one caller at a time. Throws what `work` throws.
  template <class Work>
  void run(const Work& work) {
    std::packaged_task<void()> task(work);
    std::future<void> done = task.get_future();
    {
      const std::lock_guard lock(mutex_);
      next_ = std::move(task);
    }
    given_.notify_one();
    done.get();
  }

 private:
  void serve(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (given_.wait(lock, stop, [this] { return next_.valid(); })) std::exchange(next_, {})();
  }

  std::mutex mutex_;
  std::condition_variable_any given_;
  std::packaged_task<void()> next_;
  std::jthread thread_{[this](const std::stop_token& stop) { serve(stop); }};
};

}  // namespace mixtide::app
