#include <mixtide/engine/graph.hpp>

#include <algorithm>
#include <condition_variable>
#include <iomanip>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <thread>

namespace mixtide::engine {
namespace {

bool runs_on(const Stage& stage, int rank) {
  return stage.ranks.empty() || std::ranges::count(stage.ranks, rank) > 0;
}

bool share_a_rank(const Stage& one, const Stage& other) {
  return one.ranks.empty() || std::ranges::any_of(one.ranks, [&](int rank) { return runs_on(other, rank); });
}

bool is_stopped(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const Stopped&) {
    return true;
  } catch (...) {
    return false;
  }
}

/// Graphviz reads "&lt;" and the like even inside quotes.
std::string without_entities(const std::string& text) {
  std::string plain;
  for (const char letter : text) plain += letter == '&' ? "&amp;" : std::string(1, letter);
  return plain;
}

/// Stages that follow one another on the same ranks, and so can share a thread and a communicator.
struct Lane {
  std::vector<StageId> stages;
  std::optional<Communicator> ranks = {};
};

std::vector<Lane> find_lanes(const std::vector<Stage>& stages) {
  std::vector<Lane> lanes;
  for (StageId id = 0; id < stages.size(); ++id) {
    const auto lane = std::ranges::find_if(lanes, [&](const Lane& candidate) {
      const StageId last = candidate.stages.back();
      return stages[last].ranks == stages[id].ranks && std::ranges::count(stages[id].after, last) > 0;
    });
    if (lane == lanes.end()) {
      lanes.push_back({{id}});
    } else {
      lane->stages.push_back(id);
    }
  }
  return lanes;
}

/// One rank's run of a graph.
class Execution {
 public:
  Execution(const std::vector<Stage>& stages, Job& job) : stages_(stages), job_(job), ended_(stages.size()) {}

  /// After a failure the later stages are still entered, though not run: that is how their other ranks hear
  /// of it.
  void run(Lane& lane) {
    for (const StageId id : lane.stages) {
      const Stage& stage = stages_[id];
      std::unique_lock lock(mutex_);
      changed_.wait(lock,
                    [&] { return std::ranges::all_of(stage.after, [&](StageId i) { return ended_[i]; }); });
      lock.unlock();
      const std::exception_ptr error = lane.ranks ? attempt(stage, *lane.ranks) : nullptr;
      lock.lock();
      if (error && (!error_ || (is_stopped(error_) && !is_stopped(error)))) error_ = error;
      if (error) job_.abandoned = true;
      ended_[id] = true;
      changed_.notify_all();
    }
  }

  /// While lanes run on other threads, spreads word of a failure or a cancellation to the ranks of other
  /// groups.
  void supervise(Communicator& all) {
    while (true) {
      std::unique_lock lock(mutex_);
      const bool done = changed_.wait_for(lock, std::chrono::milliseconds(100),
                                          [&] { return std::ranges::count(ended_, false) == 0; });
      lock.unlock();
      const Communicator::Pulse pulse = all.pulse(!done, Context(job_, all).cancelled() ? 1 : 0);
      if (pulse.work_done > 0) job_.abandoned = true;
      if (pulse.busy_ranks == 0) return;
    }
  }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  std::exception_ptr attempt(const Stage& stage, Communicator& ranks) {
    try {
      Context context(job_, ranks);
      ranks.together([&] { context.check_cancelled(); });
      const Trace::Scope scope(job_.trace, stage.name);
      ranks.together([&] {
        context.detail("stage: " + stage.name);
        stage.run(context);
      });
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  }

  const std::vector<Stage>& stages_;
  Job& job_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<bool> ended_;
  std::exception_ptr error_;
};

}  // namespace

StageId Graph::add(Stage stage) {
  for (const StageId id : stage.after) {
    if (id >= stages_.size() || !share_a_rank(stage, stages_[id])) {
      throw std::invalid_argument(stage.name +
                                  " must follow stages that were added earlier and share a rank with it");
    }
  }
  for (StageId id = 0; stage.exclusive && id < stages_.size(); ++id) {
    const bool rival = stages_[id].exclusive && share_a_rank(stage, stages_[id]);
    if (rival && std::ranges::count(stage.after, id) == 0) stage.after.push_back(id);
  }
  stages_.push_back(std::move(stage));
  return stages_.size() - 1;
}

void Graph::run(Job& job, Communicator& ranks) const {
  for (const Stage& stage : stages_) {
    if (std::ranges::any_of(stage.ranks, [&](int rank) { return rank < 0 || rank >= ranks.size(); })) {
      throw std::invalid_argument(stage.name + " names a rank that does not exist");
    }
  }
  Communicator all = ranks.duplicate();
  std::vector<Lane> lanes = find_lanes(stages_);
  for (Lane& lane : lanes) lane.ranks = all.subgroup(runs_on(stages_[lane.stages.front()], all.rank()));

  Execution execution(stages_, job);
  if (lanes.size() == 1 && stages_.front().ranks.empty()) {
    execution.run(lanes.front());
  } else {
    // A stage mostly waits, for its passes or for other ranks, so it must not occupy one of oneTBB's threads.
    std::vector<std::jthread> threads;
    threads.reserve(lanes.size());
    for (Lane& lane : lanes) threads.emplace_back([&execution, &lane] { execution.run(lane); });
    execution.supervise(all);
  }
  all.together([&] { execution.rethrow(); });
}

std::string Graph::to_dot() const {
  std::ostringstream dot;
  dot << "digraph mixtide {\n  rankdir=LR;\n  node [shape=box];\n";
  for (StageId id = 0; id < stages_.size(); ++id) {
    dot << "  s" << id << " [label=" << std::quoted(without_entities(stages_[id].name)) << "];\n";
    for (const StageId before : stages_[id].after) dot << "  s" << before << " -> s" << id << ";\n";
  }
  dot << "}\n";
  return dot.str();
}

}  // namespace mixtide::engine
