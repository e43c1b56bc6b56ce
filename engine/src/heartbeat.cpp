#include "heartbeat.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include <mixtide/engine/host.hpp>

namespace mixtide::engine {
namespace {

enum Tag { host_tag, beat_tag, claim_tag };

}  // namespace

Heartbeat::Heartbeat(Outbox& outbox) : outbox_(outbox) {
  check_mpi(MPI_Comm_dup(MPI_COMM_WORLD, &comm_));
  check_mpi(MPI_Comm_rank(comm_, &rank_));
  check_mpi(MPI_Comm_size(comm_, &size_));
  std::array<char, 256> host{};
  host_name().copy(host.data(), host.size() - 1);
  check_mpi(MPI_Sendrecv_replace(host.data(), host.size(), MPI_CHAR, after(), host_tag, before(), host_tag,
                                 comm_, MPI_STATUS_IGNORE));
  host_before_ = host.data();
}

void Heartbeat::patrol(const Watchdog::State& state, bool waiting, std::uint64_t events) {
  while (const std::optional<Letter> letter = receive(comm_, beat_tag)) {
    heard_at_ = state.now;
    stuck_before_ = letter->note[0];
  }
  if (events != events_) event_at_ = state.now;
  events_ = events;
  const auto overdue = [&](double since) {
    return state.now - std::max(since, state.armed_at) > state.timeout;
  };
  beat(state, waiting && overdue(event_at_));

  if (overdue(heard_at_)) {
    Watchdog::instance().complain(fmt::format(
        "rank {} on {} has been silent for {}: it is frozen, or its link to rank {} on {} is down.", before(),
        host_before_, format_duration(state.timeout), rank_, host_name()));
  } else if (stuck_ > size_) {
    Watchdog::instance().complain(fmt::format(
        "all ranks have waited for one another for {}, as rank {} on {} finds: a link may be down.",
        format_duration(state.timeout), rank_, host_name()));
  }
  settle_who_reports(state);
}

void Heartbeat::beat(const Watchdog::State& state, bool stuck) {
  constexpr double longest_interval = 5;
  const std::int64_t in_a_row = stuck ? stuck_before_ + 1 : 0;
  if (in_a_row == stuck_ && state.now - sent_at_ < std::min(state.timeout / 8, longest_interval)) return;
  stuck_ = in_a_row;
  sent_at_ = state.now;
  outbox_.send(comm_, after(), beat_tag, {stuck_});
}

/// One fault may stall many ranks at once. Each that notices claims it, and the lowest of those reports it.
void Heartbeat::settle_who_reports(const Watchdog::State& state) {
  constexpr double time_for_other_claims = 0.5;
  while (const std::optional<Letter> claim = receive(comm_, claim_tag)) {
    if (claimed_at_ && claim->from > rank_) continue;
    silent_ = true;
    Watchdog::instance().keep_silent();
  }
  if (silent_ || !state.stalled_at) return;
  if (!claimed_at_) {
    claimed_at_ = state.now;
    for (int other = 0; other < size_; ++other) {
      if (other != rank_) outbox_.send(comm_, other, claim_tag, {});
    }
  } else if (state.now - *claimed_at_ >= time_for_other_claims) {
    Watchdog::instance().announce();
    MPI_Abort(MPI_COMM_WORLD, Watchdog::exit_status);
  }
}

}  // namespace mixtide::engine
