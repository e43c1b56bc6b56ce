#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

namespace mixtide::engine {

/// "10m", "2.5s".
std::string format_duration(double seconds);

/// The thread behind StallWatch and Vigil. It depends on no other thread to end the process.
class Watchdog {
 public:
  static constexpr int exit_status = 75;

  /// On the watchdog's clock, which runs only while it is armed and the process is not suspended.
  struct State {
    double now = 0;
    double armed_at = 0;
    double timeout = 0;
    std::optional<double> stalled_at;
  };

  /// Never destroyed, so that it can watch the end of the program too.
  static Watchdog& instance();

  void arm(double timeout);
  void disarm(double timeout);
  std::uint64_t begin_vigil(std::function<std::string()> doing, double extra_seconds);
  void end_vigil(std::uint64_t ticket);

  /// `on_tick`, which must not block, asks for a patrol(). While it is set, a stall is left to the patrol for
  /// some seconds, so that the ranks can agree on who reports it.
  void set_patrol(std::function<void()> on_tick);
  /// Calls `look` if armed, and holds off disarm() meanwhile.
  void patrol(const std::function<void(const State&)>& look);

  /// Records a stall, unless there is one already.
  void complain(std::string text);
  /// Another rank reports the stall.
  void keep_silent();
  /// Prints the stall, at most once.
  void announce();

 private:
  struct Watched {
    std::function<std::string()> doing;
    double since = 0;
    double extra_seconds = 0;
  };

  [[noreturn]] void serve();
  void check_vigils();
  void record(std::string text);
  void print();

  std::mutex patrol_mutex_;
  std::mutex mutex_;
  std::condition_variable armed_;
  bool started_ = false;
  std::multiset<double> timeouts_;
  State state_;
  std::map<std::uint64_t, Watched> vigils_;  ///< Oldest first.
  std::uint64_t tickets_ = 0;
  std::function<void()> on_tick_;
  std::string complaint_;
};

}  // namespace mixtide::engine
