#pragma once

#include <mpi.h>

#include <condition_variable>
#include <functional>
#include <future>
#include <list>
#include <mutex>
#include <thread>

#include <mixtide/engine/trace.hpp>

namespace mixtide::engine {

/// Throws Error unless `status` is MPI_SUCCESS.
void check_mpi(int status);

/// The one thread that calls MPI. It starts operations for other threads and polls them all, so a collective
/// that waits for one stage never holds up another's.
class MpiThread {
 public:
  enum class Wait {
    eager,   ///< All ranks are known to have arrived: poll without rest.
    patient  ///< Others may be far behind: sleep between polls, since MPI's own waits spin.
  };

  /// Starts MPI, unless the program has done so itself.
  static MpiThread& instance();
  ~MpiThread();

  /// Calls `start` on the MPI thread and waits for it, and for the request if it sets one.
  void run(const std::function<void(MPI_Request*)>& start, Wait wait = Wait::eager);

 private:
  struct Operation {
    const std::function<void(MPI_Request*)>* start = nullptr;
    Wait wait = Wait::eager;
    bool started = false;
    MPI_Request request = MPI_REQUEST_NULL;
    Stopwatch age = {};
    std::promise<void> done = {};

    /// True once it has ended.
    bool advance();
  };

  MpiThread();
  void serve();
  void start_mpi();

  std::mutex mutex_;
  std::condition_variable wake_;
  std::list<Operation> submitted_;
  bool closing_ = false;
  bool owns_mpi_ = false;
  std::jthread thread_;
};

}  // namespace mixtide::engine
