#include "signals.hpp"

#include <pthread.h>

#include <csignal>
#include <cstdlib>
#include <initializer_list>

#include <mixtide/engine/trace.hpp>

#include "program.hpp"

namespace mixtide::cli {
namespace {

/// A launcher may deliver one signal twice, and that must not cut the clean-up short.
constexpr double seconds_of_grace = 2;

sigset_t stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  // Schedulers announce a limit with the last two, and mpirun passes those on.
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1, SIGUSR2}) sigaddset(&signals, signal);
  // sigwait() would see it even when nohup has asked to ignore it.
  struct sigaction hangup = {};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP);
  return signals;
}

}  // namespace

StopSignals::StopSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  const sigset_t signals = stop_signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  // A thread, because request_stop() may not be called from a handler.
  listener_ = std::jthread([this, signals](const std::stop_token& closing) {
    int signal = 0;
    sigwait(&signals, &signal);
    stop_.request_stop();
    const engine::Stopwatch since_first;
    while (!closing.stop_requested()) {
      sigwait(&signals, &signal);
      const bool impatient = signal == SIGINT && since_first.seconds() > seconds_of_grace;
      if (impatient && !closing.stop_requested()) std::_Exit(Status::stopped);
    }
  });
}

StopSignals::~StopSignals() {
  listener_.request_stop();
  pthread_kill(listener_.native_handle(), SIGINT);
}

}  // namespace mixtide::cli
