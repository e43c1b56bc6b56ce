#include <mixtide/engine/cohort.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <limits>
#include <thread>
#include <utility>

namespace mixtide::engine {
namespace {

/// A coroutine. Its thread is there for the stack alone: either it runs or its conductor does.
class CohortMember : public CohortSeat {
 public:
  explicit CohortMember(Context& conductor)
      : job_{conductor.job().runtime, nullptr, nullptr, conductor.job().stop, conductor.job().deadline},
        ranks_(conductor.ranks().duplicate()),
        context_(job_, ranks_) {}
  CohortMember(const CohortMember&) = delete;
  CohortMember& operator=(const CohortMember&) = delete;
  /// Collective, if it is waiting for a pass.
  ~CohortMember() override {
    if (!thread_.joinable()) return;
    dismissed_ = true;
    while (!finished_) hand_over(true);
    thread_.join();
  }

  void prepare(std::function<void(CohortSeat&)> work) {
    thread_ = std::thread([this, work = std::move(work)] { live(work); });
  }

  /// Collective. Runs it until it wants a pass or has finished.
  void resume() {
    if (!finished_) hand_over(true);
    if (escaped_) std::rethrow_exception(escaped_);
  }

  /// Null unless it waits for a pass.
  Dataset* wanted() const { return data_; }
  const Kernel& kernel() const { return *kernel_; }

  /// Thread-safe. Blocks before one that has failed still count, so that the error does not depend on timing.
  void feed(std::size_t worker, const Block& block) {
    const auto index = static_cast<std::int64_t>(block.index);
    if (index < failed_block_) attempt(index, [&] { kernel_->process(worker, {&block, 1}); });
  }
  void finish() {
    attempt(no_block - 1, [&] { kernel_->finish(); });
  }

  Context& context() override { return context_; }

  void share_pass(Dataset& data, Kernel& kernel) override {
    ranks_.pulse(false, 0);  // It waits on all ranks or on none.
    data_ = &data;
    kernel_ = &kernel;
    hand_over(false);
    data_ = nullptr;
    if (dismissed_) throw Stopped("stopped before the work was finished");
    const std::int64_t earliest = -ranks_.max(-failed_block_);
    if (earliest == no_block) return;
    if (failed_block_ == earliest) std::rethrow_exception(error_);
    ranks_.pulse(false, 0);  // Learns of it.
  }

 private:
  static constexpr std::int64_t no_block = std::numeric_limits<std::int64_t>::max();

  void hand_over(bool to_member) {
    std::unique_lock lock(mutex_);
    running_ = to_member;
    turn_.notify_one();
    turn_.wait(lock, [&] { return running_ != to_member; });
  }

  void live(const std::function<void(CohortSeat&)>& work) {
    std::unique_lock lock(mutex_);
    turn_.wait(lock, [&] { return running_; });
    lock.unlock();
    try {
      if (!dismissed_) work(*this);
    } catch (...) {
      escaped_ = std::current_exception();
    }
    lock.lock();
    finished_ = true;
    running_ = false;
    turn_.notify_one();
  }

  template <class Work>
  void attempt(std::int64_t block, const Work& work) {
    try {
      work();
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (block > failed_block_) return;
      failed_block_ = block;
      error_ = std::current_exception();
    }
  }

  Job job_;
  Communicator ranks_;
  Context context_;
  std::mutex mutex_;
  std::condition_variable turn_;
  bool running_ = false;
  bool finished_ = false;
  bool dismissed_ = false;
  std::exception_ptr escaped_;

  Dataset* data_ = nullptr;
  Kernel* kernel_ = nullptr;
  std::atomic<std::int64_t> failed_block_ = no_block;
  std::exception_ptr error_;
  std::thread thread_;
};

/// Gives each block to all members while it is in the processor's cache.
struct CohortKernel : Kernel {
  bool holds(std::uint64_t block) const override {
    return std::ranges::all_of(members, [&](const CohortMember* one) { return one->kernel().holds(block); });
  }
  bool keeps_blocks() const override {
    return std::ranges::any_of(members, [](const CohortMember* one) { return one->kernel().keeps_blocks(); });
  }
  void process(std::size_t worker, std::span<const Block> batch) override {
    for (const Block& block : batch) {
      for (CohortMember* member : members) member->feed(worker, block);
    }
  }
  void finish() override {
    for (CohortMember* member : members) member->finish();
  }

  std::vector<CohortMember*> members;
};

}  // namespace

void run_cohort(Context& context, const Cohort& cohort) {
  Communicator& ranks = context.ranks();
  std::deque<CohortMember> members;
  for (std::size_t i = 0; i < cohort.members; ++i) members.emplace_back(context);
  ranks.together([&] {
    for (std::size_t i = 0; i < cohort.members; ++i)
      members[i].prepare([&cohort, i](CohortSeat& seat) { cohort.work(i, seat); });
  });
  for (CohortMember& member : members) ranks.together([&] { member.resume(); });

  for (std::uint64_t passes = 1;; ++passes) {
    const auto first = std::ranges::find_if(members, &CohortMember::wanted);
    if (first == members.end()) return;
    Dataset& data = *first->wanted();
    CohortKernel kernel;
    for (CohortMember& member : members) {
      if (member.wanted() == &data) kernel.members.push_back(&member);
    }
    if (cohort.before_pass) ranks.together(cohort.before_pass);
    run_pass(context, data, {fmt::format("{}, pass {}", cohort.label, passes)}, kernel);
    for (CohortMember* member : kernel.members) ranks.together([&] { member->resume(); });
  }
}

}  // namespace mixtide::engine
