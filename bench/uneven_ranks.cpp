// Passes whose blocks sleep, the last rank's four times as long. Sleeping ranks do not compete for cores, so
// any host can stand in for a cluster of mixed speed. Prints each pass's time and the least it could take.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <chrono>
#include <exception>
#include <thread>

#include <mixtide/experimental.hpp>

namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t blocks_per_rank = 100;
constexpr std::size_t block_rows = 4096;
constexpr std::size_t passes = 6;
constexpr std::chrono::milliseconds block_time(10);
constexpr int slowdown = 4;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// `totals` holds each rank's blocks and the seconds they took.
double ideal_seconds(std::span<const double> totals) {
  double blocks = 0;
  double blocks_per_second = 0;
  for (std::size_t i = 0; i < totals.size(); i += 2) {
    blocks += totals[i];
    blocks_per_second += totals[i] / totals[i + 1];
  }
  return blocks / blocks_per_second;
}

void measure() {
  mixtide::Session session({.threads = 1, .device = mixtide::DeviceChoice::cpu});
  const auto rank = static_cast<std::size_t>(session.rank());
  const auto ranks = static_cast<std::size_t>(session.ranks());
  const std::vector<float> rows(ranks * blocks_per_rank * block_rows);
  std::vector<double> seconds;
  std::vector<double> ideal;
  Clock::time_point began = Clock::now();

  mixtide::experimental::Pass pass;
  pass.sums = [&](std::size_t) { return 2 * ranks; };
  pass.accumulate = [&](const mixtide::experimental::Block&, std::span<double> terms) {
    const Clock::time_point start = Clock::now();
    std::this_thread::sleep_for(block_time * (rank + 1 == ranks ? slowdown : 1));
    terms[2 * rank] = 1;
    terms[2 * rank + 1] = seconds_since(start);
  };
  pass.repeat = [&](std::span<const double> totals) {
    seconds.push_back(seconds_since(began));
    ideal.push_back(ideal_seconds(totals));
    began = Clock::now();
    return seconds.size() < passes;
  };
  const mixtide::Report report =
      run_pass(session, {mixtide::Array{rows.data(), rows.size(), 1}}, pass).report;
  if (rank != 0) return;
  fmt::print(R"({{"seconds": [{}], "ideal": [{}], "slowest_rank": {}}})"
             "\n",
             fmt::join(seconds, ", "), fmt::join(ideal, ", "), report.time.slowest_rank);
}

}  // namespace

int main() {
  try {
    measure();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "uneven_ranks: %s\n", error.what());
    return 1;
  }
}
