#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include <mixtide/engine/pass.hpp>

#include "scheduler.hpp"

namespace mixtide::engine {

/// One rank's part of a pass: a flow graph read -> compute -> read, in which each slot loops until no block
/// is left.
class Pipeline {
 public:
  using Deadline = std::chrono::steady_clock::time_point;

  Pipeline(Context& context, Dataset& data, const Pass& pass, Kernel& kernel);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  void start();
  /// Waits until it is idle, or with `or_hungry` until it has begun its last block.
  void wait_until(Deadline deadline, bool or_hungry);
  /// True while no block is under way. Then it rethrows the error of the earliest block that failed.
  bool idle();
  /// True if it has begun all its blocks and would take more.
  bool hungry() const { return !stopping_ && !pausing_ && scheduler_.exhausted(); }
  /// Only when hungry.
  void take(Range blocks);
  Scheduler& scheduler() { return scheduler_; }
  /// How fast it would do blocks of another rank, none of which it has in memory.
  Scheduler::Pace pace_for_new_blocks() const;

  /// Begins no further block.
  void pause() { pausing_ = true; }
  bool pausing();

  std::int64_t rows_done() const { return rows_done_; }
  /// When idle. Waiting and reducing are left at zero.
  Effort effort() const;

 private:
  /// Hands out the numbers below a count. A thread gets the one that it had last, or else an unused one, so
  /// that it works in memory that it touched first: in its own cache, and on its own socket.
  class Seats {
   public:
    explicit Seats(std::size_t count);
    std::size_t take();
    void give_back(std::size_t seat);

   private:
    std::mutex mutex_;
    std::vector<std::size_t> free_;
    std::vector<std::thread::id> last_users_;
  };

  /// A batch and its buffers. A fixed number of them circulate, which is what bounds the memory of a pass.
  struct Slot {
    explicit Slot(std::size_t blocks) : buffers(blocks), in_use(blocks) {}
    Range range;
    std::vector<Block> batch;
    std::vector<std::shared_ptr<Pages>> buffers;
    std::vector<std::shared_ptr<Pages>> in_use;
  };
  struct Flow;
  struct Readers {
    std::unique_ptr<Reader> rows;
    std::unique_ptr<Reader> weights;
  };

  void launch(Slot& slot);
  bool claim(Slot& slot);
  bool read(Slot& slot);
  Block load(Slot& slot, std::uint64_t index, std::size_t seat);
  void compute(Slot& slot);
  template <class Work>
  void attempt(const Slot& slot, Seats& seats, Work work);

  Context& context_;
  Dataset& data_;
  const Pass& pass_;
  Kernel& kernel_;
  Scheduler scheduler_;
  bool read_ahead_;  ///< Into a spare slot, while the others compute. Not if nearly all is cached.
  std::vector<Readers> readers_;
  Seats reader_seats_;
  Seats worker_seats_;
  std::deque<Slot> slots_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> pausing_ = false;
  std::atomic<bool> begun_ = false;
  std::atomic<std::int64_t> rows_done_ = 0;
  std::atomic<double> read_seconds_ = 0;  ///< Of all threads, like the next.
  std::atomic<double> compute_seconds_ = 0;
  std::atomic<std::uint64_t> blocks_read_ = 0;
  std::atomic<std::uint64_t> blocks_begun_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Slot*> resting_;
  std::exception_ptr error_;
  std::uint64_t failed_block_ = 0;
  std::unique_ptr<Flow> flow_;
};

}  // namespace mixtide::engine
