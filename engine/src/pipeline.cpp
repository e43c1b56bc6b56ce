#include "pipeline.hpp"

#include <fmt/format.h>
#include <oneapi/tbb/flow_graph.h>

#include <algorithm>
#include <utility>

#include <mixtide/engine/stall.hpp>

namespace mixtide::engine {

Pipeline::Seats::Seats(std::size_t count) : last_users_(count) {
  while (count > 0) free_.push_back(--count);
}

std::size_t Pipeline::Seats::take() {
  const std::lock_guard lock(mutex_);
  const auto last_used_by = [&](std::thread::id user) {
    return std::find_if(free_.rbegin(), free_.rend(),
                        [&](std::size_t one) { return last_users_[one] == user; });
  };
  auto place = last_used_by(std::this_thread::get_id());
  if (place == free_.rend()) place = last_used_by({});
  if (place == free_.rend()) place = free_.rbegin();
  const std::size_t seat = *place;
  free_.erase(std::next(place).base());
  last_users_[seat] = std::this_thread::get_id();
  return seat;
}

void Pipeline::Seats::give_back(std::size_t seat) {
  const std::lock_guard lock(mutex_);
  free_.push_back(seat);
}

struct Pipeline::Flow {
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

Pipeline::Pipeline(Context& context, Dataset& data, const Pass& pass, Kernel& kernel)
    : context_(context),
      data_(data),
      pass_(pass),
      kernel_(kernel),
      scheduler_(data.layout(), data.my_blocks(), data.batch_blocks(), pass.finished),
      read_ahead_(data.cached_blocks() < data.my_blocks().size() - data.my_blocks().size() / 8),
      readers_(data.threads()),
      reader_seats_(data.threads()),
      worker_seats_(data.threads()),
      slots_(data.threads() + (read_ahead_ ? 1 : 0), Slot(data.batch_blocks())) {}

Pipeline::~Pipeline() {
  stopping_ = true;
  if (flow_) flow_->graph.wait_for_all();
}

void Pipeline::start() {
  if (data_.layout().blocks() > 1 && Runtime::has_threads()) {  // No threads for a problem of one block.
    context_.job().runtime.in_arena(read_ahead_,
                                    [this] { flow_ = std::make_unique<Flow>(*this, data_.threads()); });
  }
  for (Slot& slot : slots_) launch(slot);
}

void Pipeline::launch(Slot& slot) {
  if (flow_) {
    flow_->reader.try_put(&slot);
  } else {
    while (read(slot)) compute(slot);
  }
}

void Pipeline::wait_until(Deadline deadline, bool or_hungry) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, deadline,
                      [&] { return resting_.size() == slots_.size() || (or_hungry && hungry()); });
}

bool Pipeline::idle() {
  const std::lock_guard lock(mutex_);
  if (resting_.size() < slots_.size()) return false;
  if (error_) std::rethrow_exception(error_);
  return true;
}

void Pipeline::take(Range blocks) {
  std::unique_lock lock(mutex_);
  scheduler_.take(blocks);
  const std::vector<Slot*> slots = std::exchange(resting_, {});
  lock.unlock();
  for (Slot* slot : slots) launch(*slot);
}

Scheduler::Pace Pipeline::pace_for_new_blocks() const {
  Scheduler::Pace pace = scheduler_.pace();
  if (pace.seconds_per_block == 0) return pace;
  // It asks as it begins a block, so more than half of what it has in hand is left.
  pace.seconds_in_hand *= 1.5;
  const double unread = 1 - static_cast<double>(blocks_read_) / static_cast<double>(blocks_begun_ + 1);
  pace.seconds_per_block += unread * data_.seconds_per_read() / static_cast<double>(data_.threads());
  return pace;
}

bool Pipeline::pausing() {
  if (pass_.finished != nullptr && (context_.cancelled() || (begun_ && pass_.pause && pass_.pause())))
    pause();
  return pausing_;
}

Effort Pipeline::effort() const {
  const auto threads = static_cast<double>(data_.threads());
  Effort effort{.rows = static_cast<std::uint64_t>(rows_done_), .busy = scheduler_.busy_seconds()};
  effort.compute = compute_seconds_ / threads;
  effort.read = std::clamp(effort.busy - effort.compute, 0.0, read_seconds_ / threads);
  return effort;
}

/// Gives the slot its next blocks, or lets it rest and returns false.
bool Pipeline::claim(Slot& slot) {
  const bool halted = stopping_ || pausing();
  const std::lock_guard lock(mutex_);
  slot.range = halted ? Range{} : scheduler_.next();
  if (slot.range.size() == 0) resting_.push_back(&slot);
  if (resting_.size() == slots_.size() || (context_.ranks().size() > 1 && hungry())) changed_.notify_one();
  return slot.range.size() > 0;
}

bool Pipeline::read(Slot& slot) {
  if (!claim(slot)) return false;
  attempt(slot, reader_seats_, [&](std::size_t seat) {
    begun_ = true;
    blocks_begun_ += slot.range.size();
    if (pass_.finished == nullptr) context_.check_cancelled();
    slot.batch.clear();
    for (std::uint64_t index = slot.range.first; index < slot.range.end; ++index) {
      slot.batch.push_back(kernel_.holds(index) ? data_.describe(index) : load(slot, index, seat));
    }
  });
  return true;
}

Block Pipeline::load(Slot& slot, std::uint64_t index, std::size_t seat) {
  const bool cached = data_.is_cached(index);
  const Trace::Scope scope(cached ? nullptr : context_.trace(), "read", static_cast<std::int64_t>(index));
  const Stopwatch clock;
  Readers& readers = readers_[seat];
  if (!readers.rows) readers.rows = data_.source().open();
  if (!readers.weights && data_.weighted()) readers.weights = data_.source().weights()->open();
  const std::size_t place = index - slot.range.first;
  const Block block =
      data_.load(index, *readers.rows, slot.buffers[place], slot.in_use[place], readers.weights.get());
  if (!cached) {
    read_seconds_ += clock.seconds();
    ++blocks_read_;
  }
  return block;
}

void Pipeline::compute(Slot& slot) {
  if (stopping_) return;
  attempt(slot, worker_seats_, [&](std::size_t worker) {
    const Trace::Scope scope(context_.trace(), "compute", static_cast<std::int64_t>(slot.range.first));
    const Vigil vigil([&] { return fmt::format("computing block {} of {}", slot.range.first, pass_.label); });
    const Stopwatch clock;
    kernel_.process(worker, slot.batch);
    compute_seconds_ += clock.seconds();
    scheduler_.finish(slot.range);
    for (const Block& block : slot.batch) rows_done_ += static_cast<std::int64_t>(block.rows);
  });
}

template <class Work>
void Pipeline::attempt(const Slot& slot, Seats& seats, Work work) {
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

}  // namespace mixtide::engine
