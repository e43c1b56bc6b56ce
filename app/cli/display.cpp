#include "display.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include <mixtide/engine/transport.hpp>

namespace mixtide::cli {
namespace {

constexpr std::string_view erase_to_end = "\x1b[K";

std::size_t terminal_width(int descriptor) {
  const char* kind = std::getenv("TERM");
  winsize size{};
  if (ioctl(descriptor, TIOCGWINSZ, &size) != 0 || (kind != nullptr && std::string_view(kind) == "dumb")) {
    return 0;
  }
  return size.ws_col > 0 ? size.ws_col : 80;
}

/// Where standard error ends up. A launcher gives its ranks pipes and copies those to its own streams, so
/// under one it is the parent's that may be a terminal. The descriptor stays open until exit.
int final_standard_error() {
  namespace fs = std::filesystem;
  const std::string parents = fmt::format("/proc/{}/fd/2", getppid());
  std::error_code ignored;
  if (!engine::started_by_launcher() || !fs::is_fifo("/proc/self/fd/2", ignored) ||
      !fs::is_character_file(parents, ignored)) {
    return STDERR_FILENO;
  }
  return open(parents.c_str(), O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
}

std::string format_rate(double rate) {
  if (rate >= 1e9) return fmt::format("{:.2f}G", rate / 1e9);
  if (rate >= 1e6) return fmt::format("{:.2f}M", rate / 1e6);
  return rate >= 1e3 ? fmt::format("{:.1f}k", rate / 1e3) : fmt::format("{:.0f}", rate);
}

std::string format_duration(double seconds) {
  const auto whole = static_cast<std::uint64_t>(std::min(std::ceil(seconds), 1e15));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

double fraction_done(const Progress& progress) {
  if (progress.total == 0) return 0;
  return std::min(1.0, static_cast<double>(progress.done) / static_cast<double>(progress.total));
}

/// "45%, 1.20M rows/s, up to 3:20 left". Later passes count in full, though the stage may converge sooner.
std::string figures(const Progress& progress) {
  const double fraction = fraction_done(progress);
  std::string text = fmt::format("{:.0f}%", std::floor(100 * fraction));
  if (fraction == 0 || progress.seconds <= 0) return text;
  const double left =
      progress.seconds / fraction * (1 - fraction + static_cast<double>(progress.passes_left));
  return fmt::format("{}, {} {}/s, {}{} left", text,
                     format_rate(static_cast<double>(progress.done) / progress.seconds), progress.unit,
                     progress.passes_left > 0 ? "up to " : "", format_duration(left));
}

/// Stays short of the last column: a line that wraps cannot be redrawn.
std::string bar(const Progress& progress, std::size_t width) {
  const std::size_t cells = std::min<std::size_t>(width / 5, 40);
  const auto filled = static_cast<std::size_t>(fraction_done(progress) * static_cast<double>(cells));
  return fmt::format("{} [{:<{}}] {}", progress.label, std::string(filled, '='), cells, figures(progress))
      .substr(0, width - 1);
}

}  // namespace

Screen standard_error() {
  // A job whose log cannot be written is still worth finishing.
  return {[](std::string_view text) { static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr)); },
          [descriptor = final_standard_error()] { return terminal_width(descriptor); }};
}

void Display::message(Severity severity, std::string_view text) {
  if (severity < least_) return;
  clear();
  screen_.write(fmt::format("{}{}\n", severity == Severity::warning ? "mixtide: warning: " : "", text));
  silent_seconds_ = 0;
}

void Display::progress(const Progress& progress) {
  if (least_ == Severity::warning) return;
  silent_seconds_ += progress.seconds - (progress.seconds >= pass_seconds_ ? pass_seconds_ : 0);
  pass_seconds_ = progress.done == progress.total ? 0 : progress.seconds;
  const std::size_t width = screen_.width();
  if (width == 0) {
    if (silent_seconds_ < seconds_between_lines) return;
    screen_.write(fmt::format("{}: {}\n", progress.label, figures(progress)));
  } else {
    if (bar_shown_ && silent_seconds_ < seconds_between_bars) return;
    screen_.write(fmt::format("\r{}{}", bar(progress, width), erase_to_end));
    bar_shown_ = true;
  }
  silent_seconds_ = 0;
}

void Display::clear() {
  if (bar_shown_) screen_.write(fmt::format("\r{}", erase_to_end));
  bar_shown_ = false;
}

}  // namespace mixtide::cli
