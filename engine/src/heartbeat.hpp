#pragma once

#include <mpi.h>

#include <cstdint>
#include <optional>
#include <string>

#include "mpi_thread.hpp"
#include "watchdog.hpp"

namespace mixtide::engine {

/// Finds stalls between ranks. They form a ring, in which each listens for the beats of the one before it.
/// Beats come from the MPI thread, so a rank that is merely busy keeps sending them. Used on that thread
/// only.
class Heartbeat {
 public:
  /// Collective over all ranks of the job.
  explicit Heartbeat(Outbox& outbox);

  /// `waiting` says that this rank waits for others; `events` changes whenever a wait begins or ends.
  void patrol(const Watchdog::State& state, bool waiting, std::uint64_t events);

 private:
  void beat(const Watchdog::State& state, bool stuck);
  void settle_who_reports(const Watchdog::State& state);
  int before() const { return (rank_ + size_ - 1) % size_; }
  int after() const { return (rank_ + 1) % size_; }

  Outbox& outbox_;
  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  std::string host_before_;

  double heard_at_ = 0;
  double sent_at_ = 0;
  std::uint64_t events_ = 0;
  double event_at_ = 0;
  /// How many ranks in a row, up to the one before and up to this one, are stuck in a wait.
  std::int64_t stuck_before_ = 0;
  std::int64_t stuck_ = 0;

  std::optional<double> claimed_at_;
  bool silent_ = false;
};

}  // namespace mixtide::engine
