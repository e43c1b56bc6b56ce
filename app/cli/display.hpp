#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include <mixtide/observer.hpp>

namespace mixtide::cli {

/// Where messages and progress go; by default nowhere.
struct Screen {
  std::function<void(std::string_view)> write = [](std::string_view) {};
  /// Of the terminal, now; 0 for a log.
  std::function<std::size_t()> width = [] { return 0; };
};

Screen standard_error();

/// Shows messages as lines, and progress as a bar on a terminal or as an occasional line in a log.
class Display : public Observer {
 public:
  static constexpr double seconds_between_bars = 0.1;
  static constexpr double seconds_between_lines = 15;

  explicit Display(Screen screen) : screen_(std::move(screen)) {}

  /// Hides messages below `least`; Severity::warning hides progress too.
  void show_from(Severity least) { least_ = least; }

  void message(Severity severity, std::string_view text) override;
  void progress(const Progress& progress) override;
  /// Removes the bar, so that other output starts on a clean line.
  void clear();

 private:
  Screen screen_;
  Severity least_ = Severity::note;
  bool bar_shown_ = false;
  double pass_seconds_ = 0;    ///< At the last report of the present pass.
  double silent_seconds_ = 0;  ///< Spent in passes since anything was shown.
};

}  // namespace mixtide::cli
