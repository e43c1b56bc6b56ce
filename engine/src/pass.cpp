#include <mixtide/engine/pass.hpp>

#include <oneapi/tbb/flow_graph.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <optional>

#include "scheduler.hpp"

namespace mixtide::engine {
namespace {

/// Hands out the numbers below a count. The last one returned is the next one taken, while its memory is
/// warm.
class Seats {
 public:
  explicit Seats(std::size_t count) {
    while (count > 0) free_.push_back(--count);
  }

  std::size_t take() {
    const std::lock_guard lock(mutex_);
    const std::size_t seat = free_.back();
    free_.pop_back();
    return seat;
  }

  void give_back(std::size_t seat) {
    const std::lock_guard lock(mutex_);
    free_.push_back(seat);
  }

 private:
  std::mutex mutex_;
  std::vector<std::size_t> free_;
};

/// A batch and its buffers. A fixed number of them circulate, which is what bounds the memory of a pass.
struct Slot {
  explicit Slot(std::size_t blocks) : buffers(blocks), in_use(blocks) {}
  Range range;
  std::vector<Block> batch;
  std::vector<std::shared_ptr<Pages>> buffers;
  std::vector<std::shared_ptr<Pages>> in_use;
};

/// One rank's part of a pass: a flow graph read -> compute -> read, in which each slot loops until no block
/// is left.
class Pipeline {
 public:
  Pipeline(Context& context, Dataset& data, const Pass& pass, Kernel& kernel)
      : context_(context),
        data_(data),
        pass_(pass),
        kernel_(kernel),
        scheduler_(data.my_blocks(), data.batch_blocks(), pass.finished),
        readers_(data.threads()),
        reader_seats_(data.threads()),
        worker_seats_(data.threads()) {}
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  ~Pipeline() {
    stopping_ = true;
    if (flow_) flow_->graph.wait_for_all();
  }

  void start() {
    if (data_.my_blocks().size() <= 1) {  // No threads for a problem of one block.
      Slot slot(1);
      circulating_ = 1;
      while (read(slot)) compute(slot);
      return;
    }
    const bool reads = !data_.is_cached(data_.my_blocks().end - 1);
    circulating_ = data_.threads() + (reads ? 1 : 0);  // The spare slot is read while the others compute.
    slots_.resize(circulating_, Slot(data_.batch_blocks()));
    context_.job().runtime.in_arena(reads, [this] {
      flow_.emplace(*this, data_.threads());
      for (Slot& slot : slots_) flow_->reader.try_put(&slot);
    });
  }

  /// True once all blocks are processed. Rethrows the error of the earliest block that failed.
  bool wait_for(std::chrono::milliseconds patience) {
    std::unique_lock lock(mutex_);
    if (!retired_.wait_for(lock, patience, [this] { return circulating_ == 0; })) return false;
    if (error_) std::rethrow_exception(error_);
    return true;
  }

  std::int64_t rows_done() const { return rows_done_; }

  /// Begins no further block.
  void pause() { pausing_ = true; }
  bool pausing() {
    if (pass_.finished != nullptr && (context_.cancelled() || (begun_ && pass_.pause && pass_.pause())))
      pause();
    return pausing_;
  }

 private:
  struct Flow {
    using ReadNode = tbb::flow::multifunction_node<Slot*, std::tuple<Slot*>>;
    /// oneTBB runs a thread's newest task first. When no thread is idle, a batch that has been read would
    /// otherwise wait until the end of the pass, and so would its error.
    static constexpr tbb::flow::node_priority_t compute_first = 1;

    Flow(Pipeline& pipeline, std::size_t threads)
        : reader(graph, threads,
                 [&pipeline](Slot* slot, ReadNode::output_ports_type& ports) {
                   if (pipeline.read(*slot)) std::get<0>(ports).try_put(slot);
                 }),
          computer(
              graph, threads,
              [&pipeline](Slot* slot) {
                pipeline.compute(*slot);
                return slot;
              },
              compute_first) {
      tbb::flow::make_edge(tbb::flow::output_port<0>(reader), computer);
      tbb::flow::make_edge(computer, reader);
    }

    tbb::flow::graph graph;
    ReadNode reader;
    tbb::flow::function_node<Slot*, Slot*> computer;
  };

  /// Fills the slot, or retires it and returns false.
  bool read(Slot& slot) {
    slot.range = stopping_ || pausing() ? Range{} : scheduler_.next();
    if (slot.range.size() == 0) {
      const std::lock_guard lock(mutex_);
      if (--circulating_ == 0) retired_.notify_one();
      return false;
    }
    attempt(slot, reader_seats_, [&](std::size_t seat) {
      begun_ = true;
      if (pass_.finished == nullptr) context_.check_cancelled();
      slot.batch.clear();
      for (std::uint64_t index = slot.range.first; index < slot.range.end; ++index) {
        slot.batch.push_back(kernel_.holds(index) ? data_.describe(index)
                                                  : load(slot, index, readers_[seat]));
      }
    });
    return true;
  }

  Block load(Slot& slot, std::uint64_t index, std::unique_ptr<Reader>& reader) {
    const bool traced = context_.trace() != nullptr && !data_.is_cached(index);
    const Trace::Scope scope(traced ? context_.trace() : nullptr, "read", static_cast<std::int64_t>(index));
    if (!reader) reader = data_.source().open();
    const std::size_t place = index - slot.range.first;
    return data_.load(index, *reader, slot.buffers[place], slot.in_use[place]);
  }

  void compute(Slot& slot) {
    if (stopping_) return;
    attempt(slot, worker_seats_, [&](std::size_t worker) {
      const Trace::Scope scope(context_.trace(), "compute", static_cast<std::int64_t>(slot.range.first));
      kernel_.process(worker, slot.batch);
      scheduler_.finish(slot.range);
      for (const Block& block : slot.batch) rows_done_ += static_cast<std::int64_t>(block.rows);
    });
  }

  template <class Work>
  void attempt(const Slot& slot, Seats& seats, Work work) {
    const std::size_t seat = seats.take();
    try {
      work(seat);
    } catch (...) {
      stopping_ = true;
      const std::lock_guard lock(mutex_);
      if (!error_ || slot.range.first < failed_block_) {
        error_ = std::current_exception();
        failed_block_ = slot.range.first;
      }
    }
    seats.give_back(seat);
  }

  Context& context_;
  Dataset& data_;
  const Pass& pass_;
  Kernel& kernel_;
  Scheduler scheduler_;
  std::vector<std::unique_ptr<Reader>> readers_;
  Seats reader_seats_;
  Seats worker_seats_;
  std::deque<Slot> slots_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> pausing_ = false;
  std::atomic<bool> begun_ = false;
  std::atomic<std::int64_t> rows_done_ = 0;

  std::mutex mutex_;
  std::condition_variable retired_;
  std::size_t circulating_ = 0;
  std::exception_ptr error_;
  std::uint64_t failed_block_ = 0;
  std::optional<Flow> flow_;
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

/// Collective.
void unite(Communicator& ranks, BlockSet& blocks) {
  for (const BlockSet& part : ranks.gather(blocks)) {
    for (const Range range : part.ranges()) blocks.insert(range);
  }
}

}  // namespace

void run_pass(Context& context, Dataset& data, const Pass& pass, Kernel& kernel) {
  // While the threads work, the caller joins a pulse this often. It carries progress, and news of a failure.
  constexpr std::chrono::milliseconds pulse_interval(100);
  const Trace::Scope scope(context.trace(), pass.label);
  const Stopwatch clock;
  const auto report = [&](std::uint64_t rows) {
    context.progress({pass.label, "rows", rows, data.rows(), clock.seconds(), pass.passes_left});
  };

  const std::uint64_t earlier = pass.finished != nullptr ? rows_in(*pass.finished, data.layout()) : 0;
  std::uint64_t rows = earlier;
  context.ranks().together([&] {
    Pipeline pipeline(context, data, pass, kernel);
    pipeline.start();
    std::optional<Trace::Scope> waiting;
    while (true) {
      if (!waiting && pipeline.wait_for(pulse_interval)) {
        kernel.finish();
        waiting.emplace(context.ranks().size() > 1 ? context.trace() : nullptr, "wait");
      }
      if (pass.finished == nullptr) context.check_cancelled();
      const Communicator::Pulse pulse =
          context.ranks().pulse(!waiting, pipeline.rows_done(), pipeline.pausing());
      if (pulse.pausing_ranks > 0) pipeline.pause();
      rows = earlier + static_cast<std::uint64_t>(pulse.work_done);
      if (pulse.busy_ranks == 0) break;
      if (rows < data.rows()) report(rows);
    }
    if (rows == data.rows()) report(rows);
  });
  if (pass.finished == nullptr) return;
  if (rows == data.rows()) return pass.finished->insert({0, data.layout().blocks()});
  unite(context.ranks(), *pass.finished);
}

void for_each_block(Context& context, Dataset& data, const Pass& pass,
                    const std::function<void(std::size_t, const Block&)>& visit) {
  FunctionKernel kernel(visit);
  run_pass(context, data, pass, kernel);
}

ExactSums reduce_blocks(Context& context, Dataset& data, const Pass& pass, SumKernel& kernel) {
  run_pass(context, data, pass, kernel);
  const Trace::Scope scope(context.trace(), "reduce");
  return kernel.reduce(context.ranks());
}

}  // namespace mixtide::engine
