#include "watchdog.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <thread>
#include <utility>

#include <mixtide/engine/host.hpp>
#include <mixtide/engine/stall.hpp>
#include <mixtide/engine/trace.hpp>
#include <mixtide/engine/transport.hpp>

namespace mixtide::engine {

std::string format_duration(double seconds) {
  return std::fmod(seconds, 60) == 0 ? fmt::format("{:g}m", seconds / 60) : fmt::format("{:g}s", seconds);
}

StallWatch::StallWatch(double seconds) : seconds_(seconds) {
  if (!(seconds >= 1)) throw UsageError("--stall-timeout must be at least 1s");
  if (std::isfinite(seconds_)) Watchdog::instance().arm(seconds_);
}

StallWatch::~StallWatch() {
  if (std::isfinite(seconds_)) Watchdog::instance().disarm(seconds_);
}

Vigil::Vigil(std::function<std::string()> doing, double extra_seconds)
    : ticket_(Watchdog::instance().begin_vigil(std::move(doing), extra_seconds)) {}

Vigil::~Vigil() { Watchdog::instance().end_vigil(ticket_); }

Watchdog& Watchdog::instance() {
  static auto* const watchdog = new Watchdog;
  return *watchdog;
}

void Watchdog::arm(double timeout) {
  const std::lock_guard lock(mutex_);
  if (!started_) std::thread([this] { serve(); }).detach();
  started_ = true;
  timeouts_.insert(timeout);
  if (state_.timeout != *timeouts_.begin()) state_.armed_at = state_.now;
  state_.timeout = *timeouts_.begin();
  armed_.notify_one();
}

void Watchdog::disarm(double timeout) {
  const std::scoped_lock lock(patrol_mutex_, mutex_);
  timeouts_.erase(timeouts_.find(timeout));
  state_.timeout = timeouts_.empty() ? 0 : *timeouts_.begin();
}

std::uint64_t Watchdog::begin_vigil(std::function<std::string()> doing, double extra_seconds) {
  const std::lock_guard lock(mutex_);
  vigils_[++tickets_] = {std::move(doing), state_.now, extra_seconds};
  return tickets_;
}

void Watchdog::end_vigil(std::uint64_t ticket) {
  const std::lock_guard lock(mutex_);
  vigils_.erase(ticket);
}

void Watchdog::set_patrol(std::function<void()> on_tick) {
  const std::lock_guard lock(mutex_);
  on_tick_ = std::move(on_tick);
}

void Watchdog::patrol(const std::function<void(const State&)>& look) {
  const std::lock_guard patrolling(patrol_mutex_);
  std::unique_lock lock(mutex_);
  if (timeouts_.empty()) return;
  const State state = state_;
  lock.unlock();
  look(state);
}

void Watchdog::complain(std::string text) {
  const std::lock_guard lock(mutex_);
  record(std::move(text));
}

void Watchdog::keep_silent() {
  const std::lock_guard lock(mutex_);
  record("");
  complaint_.clear();
}

void Watchdog::announce() {
  const std::lock_guard lock(mutex_);
  print();
}

void Watchdog::record(std::string text) {
  if (state_.stalled_at) return;
  state_.stalled_at = state_.now;
  complaint_ = std::move(text);
}

void Watchdog::print() {
  if (complaint_.empty()) return;
  // Not through stdio, whose lock a hung thread may hold. A terminal's line may show a progress bar.
  const std::string line =
      fmt::format("{}mixtide: stalled: {} Run the job again, or raise --stall-timeout.\n",
                  isatty(STDERR_FILENO) != 0 ? "\n" : "", std::exchange(complaint_, ""));
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
}

void Watchdog::check_vigils() {
  for (const auto& [ticket, vigil] : vigils_) {
    if (state_.stalled_at) return;
    if (state_.now - vigil.since <= state_.timeout + vigil.extra_seconds) continue;
    record(fmt::format("rank {} on {} has been {} for over {}.", launcher_rank().value_or(0), host_name(),
                       vigil.doing(), format_duration(state_.timeout)));
  }
}

void Watchdog::serve() {
  constexpr double tick = 0.125;
  constexpr double left_to_the_patrol = 4;
  std::unique_lock lock(mutex_);
  while (true) {
    armed_.wait(lock, [this] { return !timeouts_.empty() || state_.stalled_at; });
    lock.unlock();
    const Stopwatch clock;
    std::this_thread::sleep_for(std::chrono::duration<double>(tick));
    lock.lock();
    // A longer sleep means that a scheduler or a shell had suspended the process.
    state_.now += std::min(clock.seconds(), 2 * tick);
    if (!timeouts_.empty()) check_vigils();
    if (on_tick_) on_tick_();
    if (state_.stalled_at && (!on_tick_ || state_.now - *state_.stalled_at > left_to_the_patrol)) {
      print();
      std::_Exit(exit_status);
    }
  }
}

}  // namespace mixtide::engine
