#include "time_spent.hpp"

#include <limits>

#include <mixtide/engine/host.hpp>

namespace mixtide::app {

TimeSpent summarize_time(engine::Communicator& ranks, const engine::Effort& mine, bool from_storage) {
  const std::vector<engine::Effort> all = ranks.gather(mine);
  const auto count = static_cast<double>(all.size());
  TimeSpent time;
  double slowest = std::numeric_limits<double>::infinity();
  double total_speed = 0;
  double working_ranks = 0;
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    const engine::Effort& effort = all[rank];
    time.read += effort.read / count;
    time.compute += effort.compute / count;
    time.wait += effort.wait / count;
    time.reduce += effort.reduce / count;
    if (effort.rows == 0 || effort.busy == 0) continue;
    const double speed = static_cast<double>(effort.rows) / effort.busy;
    total_speed += speed;
    ++working_ranks;
    if (speed < slowest) {
      slowest = speed;
      time.slowest_rank = rank;
    }
  }
  if (working_ranks > 0) time.slowest_speed = slowest * working_ranks / total_speed;
  time.slowest_host = engine::host_name();
  ranks.share(time.slowest_host, static_cast<int>(time.slowest_rank));

  constexpr double seconds_worth_a_word = 1;
  time.limited_by_storage = from_storage && time.read > seconds_worth_a_word && time.read > time.compute / 2;
  return time;
}

}  // namespace mixtide::app
