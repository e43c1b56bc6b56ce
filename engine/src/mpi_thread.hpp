#pragma once

#include <mpi.h>

#include <condition_variable>
#include <functional>
#include <future>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include <mixtide/engine/trace.hpp>
#include <mixtide/engine/transport.hpp>

namespace mixtide::engine {

class Heartbeat;

/// Throws Error unless `status` is MPI_SUCCESS.
void check_mpi(int status);

struct Letter {
  int from = 0;
  Note note{};
};

/// A note that has arrived, if any has. On the MPI thread.
std::optional<Letter> receive(MPI_Comm comm, int tag);

/// Sends notes without waiting for them to leave. On the MPI thread.
class Outbox {
 public:
  void send(MPI_Comm comm, int to, int tag, const Note& note);

 private:
  /// Forgets those that have left.
  void tidy();

  struct Outgoing {
    Note note;
    MPI_Request request = MPI_REQUEST_NULL;
  };
  std::list<Outgoing> outgoing_;
};

/// The one thread that calls MPI. It starts operations for other threads and polls them all, so a collective
/// that waits for one stage never holds up another's.
class MpiThread {
 public:
  enum class Wait {
    eager,      ///< All ranks are known to have arrived: poll without rest.
    patient,    ///< Others may be far behind: sleep between polls, since MPI's own waits spin.
    calm,       ///< This rank's threads are computing meanwhile: never spin.
    background  ///< Nobody on this rank waits for it.
  };

  /// Starts MPI, unless the program has done so itself.
  static MpiThread& instance();
  ~MpiThread();

  /// From then on, silent ranks are noticed. Collective over the whole job, the first time.
  void start_heartbeat();

  /// Calls `start` on the MPI thread and waits for it, and for the request if it sets one. `meanwhile` is
  /// called between polls of that request.
  void run(const std::function<void(MPI_Request*)>& start, Wait wait = Wait::eager,
           const std::function<void()>& meanwhile = {});
  /// Calls `step` on the MPI thread again and again, until it returns true.
  std::future<void> repeat(std::function<bool()> step, Wait wait);

  Outbox& outbox() { return outbox_; }

 private:
  struct Operation {
    std::function<bool()> step;
    Wait wait = Wait::eager;
    Stopwatch age = {};
    std::promise<void> done = {};

    /// True once it has ended.
    bool advance();
    double seconds_to_next_poll() const;
  };

  MpiThread();
  void serve();
  void start_mpi();

  std::mutex mutex_;
  std::condition_variable wake_;
  std::list<Operation> submitted_;
  bool closing_ = false;
  bool patrol_due_ = false;
  bool owns_mpi_ = false;
  Outbox outbox_;
  std::unique_ptr<Heartbeat> heartbeat_;
  std::jthread thread_;
};

}  // namespace mixtide::engine
