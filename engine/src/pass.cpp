#include <mixtide/engine/pass.hpp>

#include <algorithm>
#include <bit>
#include <optional>

#include <mixtide/engine/cohort.hpp>
#include <mixtide/engine/stall.hpp>

#include "pipeline.hpp"

namespace mixtide::engine {
namespace {

/// Passes blocks between ranks: one that runs out asks its partners for some of theirs. The caller of the
/// pass asks, between pulses, so no question is under way once all ranks have met in one.
class Trade {
 public:
  Trade(Communicator& ranks, const Dataset& data, Pipeline& pipeline) : ranks_(ranks), pipeline_(pipeline) {
    if (data.blocks_can_move()) partners_ = partners_of(ranks.rank(), ranks.size());
    if (partners_.empty()) return;
    ranks_.answer_with([&pipeline](const Note& question) {
      const Range given = pipeline.scheduler().give(std::bit_cast<Scheduler::Pace>(question));
      return std::bit_cast<Note>(given);
    });
  }
  Trade(const Trade&) = delete;
  Trade& operator=(const Trade&) = delete;
  ~Trade() {
    if (!partners_.empty()) ranks_.answer_with(nullptr);
  }

  /// Keeps the pipeline supplied until the deadline, or until it is idle and no partner has blocks to spare.
  void supply_until(Pipeline::Deadline deadline) {
    bool hopeful = !partners_.empty();
    while (std::chrono::steady_clock::now() < deadline) {
      pipeline_.wait_until(deadline, hopeful);
      if (!hopeful || !pipeline_.hungry()) return;
      hopeful = fetch();
    }
  }

 private:
  bool fetch() {
    // Asking takes milliseconds, and this may be the last rank to finish.
    constexpr double shortest_pass = 0.02;
    constexpr double most_delay = 1.0 / 32;
    const double began = pass_.seconds();
    if (began < shortest_pass) return false;
    for (std::size_t tries = 0; tries < partners_.size(); ++tries) {
      const Note question = std::bit_cast<Note>(pipeline_.pace_for_new_blocks());
      const auto given = std::bit_cast<Range>(ranks_.ask(partners_[next_], question));
      if (given.size() > 0) {
        pipeline_.take(given);
        return true;
      }
      next_ = (next_ + 1) % partners_.size();
      if (pipeline_.idle() && pass_.seconds() - began > most_delay * began) break;
    }
    return false;
  }

  Communicator& ranks_;
  Pipeline& pipeline_;
  std::vector<int> partners_;
  std::size_t next_ = 0;
  Stopwatch pass_;
};

class FunctionKernel : public Kernel {
 public:
  explicit FunctionKernel(const std::function<void(std::size_t, const Block&)>& visit) : visit_(visit) {}
  void process(std::size_t worker, std::span<const Block> batch) override {
    for (const Block& block : batch) visit_(worker, block);
  }

 private:
  const std::function<void(std::size_t, const Block&)>& visit_;
};

std::uint64_t rows_in(const BlockSet& blocks, const BlockLayout& layout) {
  std::uint64_t rows = 0;
  for (const Range range : blocks.ranges())
    rows += layout.rows_of(range.end - 1).end - layout.rows_of(range.first).first;
  return rows;
}

/// Collective. Adds every rank's `part`.
void unite(Communicator& ranks, const BlockSet& part, BlockSet& blocks) {
  for (const BlockSet& theirs : ranks.gather(part)) {
    for (const Range range : theirs.ranges()) blocks.insert(range);
  }
}

}  // namespace

void run_pass(Context& context, Dataset& data, const Pass& pass, Kernel& kernel) {
  if (const auto* host = dynamic_cast<const PassHost*>(&data.source()))
    return host->host_pass(context, kernel);
  // While the threads work, the caller joins a pulse this often. It carries progress, and news of a failure.
  constexpr std::chrono::milliseconds pulse_interval(100);
  Communicator& ranks = context.ranks();
  const Trace::Scope scope(context.trace(), pass.label);
  const Stopwatch clock;
  const auto report = [&](std::uint64_t rows) {
    context.progress({pass.label, "rows", rows, data.rows(), clock.seconds(), pass.passes_left});
  };

  const std::uint64_t earlier = pass.finished != nullptr ? rows_in(*pass.finished, data.layout()) : 0;
  std::uint64_t rows = earlier;
  Effort effort;
  BlockSet done;
  ranks.together([&] {
    Pipeline pipeline(context, data, pass, kernel);
    Trade trade(ranks, data, pipeline);
    pipeline.start();
    while (true) {
      trade.supply_until(std::chrono::steady_clock::now() + pulse_interval);
      const bool idle = pipeline.idle();
      if (pass.finished == nullptr) context.check_cancelled();
      const Trace::Scope waiting(idle && ranks.size() > 1 ? context.trace() : nullptr, "wait");
      const Communicator::Pulse pulse = ranks.pulse(!idle, pipeline.rows_done(), pipeline.pausing());
      if (pulse.pausing_ranks > 0) pipeline.pause();
      rows = earlier + static_cast<std::uint64_t>(pulse.work_done);
      if (pulse.busy_ranks == 0) break;
      if (rows < data.rows()) report(rows);
    }
    effort = pipeline.effort();
    done = pipeline.scheduler().done();

    const Stopwatch finishing;
    {
      const Vigil vigil([&] { return "finishing " + pass.label; });
      kernel.finish();
    }
    effort.compute += finishing.seconds();
    effort.busy += finishing.seconds();
    if (rows == data.rows()) report(rows);
  });
  data.rebalance(ranks, effort, !kernel.keeps_blocks());
  if (pass.finished != nullptr && rows == data.rows()) pass.finished->insert({0, data.layout().blocks()});
  if (pass.finished != nullptr && rows < data.rows()) unite(ranks, done, *pass.finished);
  effort.wait = std::max(clock.seconds() - effort.read - effort.compute, 0.0);
  context.job().effort.add(effort);
}

void for_each_block(Context& context, Dataset& data, const Pass& pass,
                    const std::function<void(std::size_t, const Block&)>& visit) {
  FunctionKernel kernel(visit);
  run_pass(context, data, pass, kernel);
}

ExactSums reduce_blocks(Context& context, Dataset& data, const Pass& pass, SumKernel& kernel) {
  run_pass(context, data, pass, kernel);
  const Trace::Scope scope(context.trace(), "reduce");
  const Stopwatch clock;
  ExactSums sums = kernel.reduce(context.ranks());
  context.job().effort.add({.reduce = clock.seconds()});
  return sums;
}

}  // namespace mixtide::engine
