#pragma once

#include <stop_token>
#include <thread>

namespace mixtide::cli {

/// Turns SIGINT, SIGTERM, SIGHUP, SIGUSR1 and SIGUSR2 into a stop request, so that work is saved and unwinds.
/// Ctrl-C repeated seconds later ends the process at once; schedulers repeat their signals, so the others do
/// not. Makes a closed pipe or a file size limit a failed write instead of a kill. Make it before any other
/// thread, which must inherit its signal mask.
class StopSignals {
 public:
  StopSignals();
  ~StopSignals();

  std::stop_token token() const { return stop_.get_token(); }

 private:
  std::stop_source stop_;
  std::jthread listener_;
};

}  // namespace mixtide::cli
