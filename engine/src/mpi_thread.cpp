#include "mpi_thread.hpp"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include <mixtide/engine/stall.hpp>

#include "heartbeat.hpp"

namespace mixtide::engine {
namespace {

/// A blocking call cannot say which rank it waits for, so the heartbeats get the first word. No message can
/// leave meanwhile; the ranks take turns, and the first to exit ends the job.
Vigil watch_blocking_calls() {
  static const double extra_seconds = 2 + 4 * std::min(launcher_rank().value_or(0), 2);
  return Vigil([] { return "waiting inside MPI, for another rank or for the output file,"; }, extra_seconds);
}

}  // namespace

void check_mpi(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw Error("MPI failed: " + std::string(text.data(), static_cast<std::size_t>(length)));
}

std::optional<Letter> receive(MPI_Comm comm, int tag) {
  int found = 0;
  MPI_Status status;
  // A probe that finds nothing may itself fetch the message from the network.
  for (int tries = 0; tries < 2 && found == 0; ++tries) {
    check_mpi(MPI_Iprobe(MPI_ANY_SOURCE, tag, comm, &found, &status));
  }
  if (found == 0) return std::nullopt;
  Letter letter{status.MPI_SOURCE};
  check_mpi(MPI_Recv(letter.note.data(), sizeof(Note), MPI_BYTE, letter.from, tag, comm, MPI_STATUS_IGNORE));
  return letter;
}

void Outbox::send(MPI_Comm comm, int to, int tag, const Note& note) {
  Outgoing& one = outgoing_.emplace_back(Outgoing{note});
  check_mpi(MPI_Isend(one.note.data(), sizeof note, MPI_BYTE, to, tag, comm, &one.request));
  tidy();
}

void Outbox::tidy() {
  outgoing_.remove_if([](Outgoing& one) {
    int left = 0;
    check_mpi(MPI_Test(&one.request, &left, MPI_STATUS_IGNORE));
    return left != 0;
  });
}

MpiThread& MpiThread::instance() {
  static MpiThread thread;
  static std::once_flag started;
  std::call_once(started, [] { thread.run([](MPI_Request*) { thread.start_mpi(); }); });
  return thread;
}

MpiThread::MpiThread() : thread_([this] { serve(); }) {}

MpiThread::~MpiThread() {
  if (heartbeat_) Watchdog::instance().set_patrol(nullptr);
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
  } else {
    check_mpi(MPI_Query_thread(&level));
    if (level < MPI_THREAD_SERIALIZED) {
      throw Error(
          "mixtide calls MPI from a thread of its own: start MPI with MPI_THREAD_SERIALIZED or above");
    }
  }
}

void MpiThread::start_heartbeat() {
  run([this](MPI_Request*) {
    if (heartbeat_) return;
    heartbeat_ = std::make_unique<Heartbeat>(outbox_);
    Watchdog::instance().set_patrol([this] {
      const std::lock_guard lock(mutex_);
      patrol_due_ = true;
      wake_.notify_one();
    });
  });
}

void MpiThread::run(const std::function<void(MPI_Request*)>& start, Wait wait,
                    const std::function<void()>& meanwhile) {
  bool started = false;
  MPI_Request request = MPI_REQUEST_NULL;
  const auto step = [&] {
    if (!std::exchange(started, true)) start(&request);
    int finished = 1;
    if (request != MPI_REQUEST_NULL) check_mpi(MPI_Test(&request, &finished, MPI_STATUS_IGNORE));
    if (finished == 0 && meanwhile) meanwhile();
    return finished != 0;
  };
  repeat(step, wait).get();
}

std::future<void> MpiThread::repeat(std::function<bool()> step, Wait wait) {
  std::unique_lock lock(mutex_);
  submitted_.push_back({std::move(step), wait});
  std::future<void> done = submitted_.back().done.get_future();
  lock.unlock();
  wake_.notify_one();
  return done;
}

bool MpiThread::Operation::advance() {
  try {
    if (!step()) return false;
    done.set_value();
  } catch (...) {
    done.set_exception(std::current_exception());
  }
  return true;
}

/// Sleeping a small part of the time waited so far adds little to any wait, long or short.
double MpiThread::Operation::seconds_to_next_poll() const {
  if (wait == Wait::eager) return 0;
  if (wait == Wait::background) return std::clamp(age.seconds() / 64, 4e-3, 10e-3);
  return std::clamp(age.seconds() / 64, wait == Wait::calm ? 0.5e-3 : 0, 2e-3);
}

void MpiThread::serve() {
  constexpr double shortest_sleep = 4e-6;
  std::list<Operation> active;
  std::uint64_t events = 0;
  const auto waiting = [&] {
    return std::ranges::any_of(active, [](const Operation& one) { return one.wait != Wait::background; });
  };
  while (true) {
    double sleep = 1;
    for (const Operation& operation : active) sleep = std::min(sleep, operation.seconds_to_next_poll());
    if (sleep < shortest_sleep) std::this_thread::yield();
    std::unique_lock lock(mutex_);
    const auto called = [this] { return closing_ || patrol_due_ || !submitted_.empty(); };
    if (active.empty()) {
      wake_.wait(lock, called);
    } else if (sleep >= shortest_sleep) {
      wake_.wait_for(lock, std::chrono::duration<double>(sleep), called);
    }
    if (closing_) break;
    const bool patrol = std::exchange(patrol_due_, false);
    events += submitted_.size();
    active.splice(active.end(), submitted_);
    lock.unlock();

    const Vigil vigil = watch_blocking_calls();
    events += active.remove_if([](Operation& operation) { return operation.advance(); });
    if (!patrol) continue;
    Watchdog::instance().patrol(
        [&](const Watchdog::State& state) { heartbeat_->patrol(state, waiting(), events); });
  }
  // With a collective in flight MPI_Finalize would hang; leaving without it makes the launcher end the job.
  const Vigil vigil = watch_blocking_calls();
  if (owns_mpi_ && !waiting()) MPI_Finalize();
}

}  // namespace mixtide::engine
