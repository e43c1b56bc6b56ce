#include "mpi_thread.hpp"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

namespace mixtide::engine {

void check_mpi(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw Error("MPI failed: " + std::string(text.data(), static_cast<std::size_t>(length)));
}

MpiThread& MpiThread::instance() {
  static MpiThread thread;
  static std::once_flag started;
  std::call_once(started, [] { thread.run([](MPI_Request*) { thread.start_mpi(); }); });
  return thread;
}

MpiThread::MpiThread() : thread_([this] { serve(); }) {}

MpiThread::~MpiThread() {
  const std::lock_guard lock(mutex_);
  closing_ = true;
  wake_.notify_one();
}

void MpiThread::start_mpi() {
  int running = 0;
  int level = 0;
  check_mpi(MPI_Initialized(&running));
  if (running == 0) {
    check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &level));
    owns_mpi_ = true;
    return;
  }
  check_mpi(MPI_Query_thread(&level));
  if (level < MPI_THREAD_SERIALIZED) {
    throw Error("mixtide calls MPI from a thread of its own: start MPI with MPI_THREAD_SERIALIZED or above");
  }
}

void MpiThread::run(const std::function<void(MPI_Request*)>& start, Wait wait) {
  std::future<void> done;
  {
    const std::lock_guard lock(mutex_);
    submitted_.push_back({.start = &start, .wait = wait});
    done = submitted_.back().done.get_future();
  }
  wake_.notify_one();
  done.get();
}

bool MpiThread::Operation::advance() {
  try {
    if (!std::exchange(started, true)) (*start)(&request);
    int finished = 1;
    if (request != MPI_REQUEST_NULL) check_mpi(MPI_Test(&request, &finished, MPI_STATUS_IGNORE));
    if (finished == 0) return false;
    done.set_value();
  } catch (...) {
    done.set_exception(std::current_exception());
  }
  return true;
}

void MpiThread::serve() {
  constexpr double shortest_sleep = 4e-6;
  constexpr double longest_sleep = 2e-3;
  std::list<Operation> active;
  while (true) {
    // Sleeping a 64th of the time waited so far adds little to any wait, long or short.
    double sleep = longest_sleep;
    for (const Operation& operation : active) {
      sleep = std::min(sleep, operation.wait == Wait::eager ? 0 : operation.age.seconds() / 64);
    }
    if (sleep < shortest_sleep) std::this_thread::yield();
    {
      std::unique_lock lock(mutex_);
      const auto called = [this] { return closing_ || !submitted_.empty(); };
      if (active.empty()) {
        wake_.wait(lock, called);
      } else if (sleep >= shortest_sleep) {
        wake_.wait_for(lock, std::chrono::duration<double>(sleep), called);
      }
      if (closing_) break;
      active.splice(active.end(), submitted_);
    }
    active.remove_if([](Operation& operation) { return operation.advance(); });
  }
  // With a collective in flight MPI_Finalize would hang; leaving without it makes the launcher end the job.
  if (owns_mpi_ && active.empty()) MPI_Finalize();
}

}  // namespace mixtide::engine
