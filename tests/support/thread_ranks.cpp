#include "support/thread_ranks.hpp"

#include <algorithm>
#include <barrier>
#include <future>
#include <mutex>
#include <stdexcept>
#include <vector>

namespace mixtide::testing {
namespace {

using engine::Reduction;

struct Group {
  explicit Group(int size)
      : barrier(size), posted(static_cast<std::size_t>(size)), answerers(posted.size()) {}
  std::barrier<> barrier;
  std::vector<engine::Bytes> posted;
  std::shared_ptr<Group> child;
  std::mutex mutex;
  std::vector<engine::Answerer> answerers;
};

class ThreadTransport : public engine::Transport {
 public:
  ThreadTransport(std::shared_ptr<Group> group, int rank) : group_(std::move(group)), rank_(rank) {}
  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(group_->posted.size()); }

  void rendezvous(std::span<std::int64_t> values) override { allreduce(values, Reduction::sum); }

  void allreduce(std::span<std::int64_t> values, Reduction reduction) override {
    const auto all = exchange(std::as_bytes(values));
    std::vector<std::int64_t> theirs(values.size());
    for (int other = 0; other < size(); ++other) {
      if (all[other].size() != values.size_bytes()) throw std::logic_error("ranks disagree on a collective");
      if (other == rank_) continue;
      std::ranges::copy(all[other], std::as_writable_bytes(std::span(theirs)).begin());
      for (std::size_t i = 0; i < values.size(); ++i) {
        values[i] = reduction == Reduction::sum ? values[i] + theirs[i] : std::max(values[i], theirs[i]);
      }
    }
  }

  void broadcast(std::span<std::byte> bytes, int root) override {
    std::ranges::copy(exchange(bytes)[root], bytes.begin());
  }

  void allgather(std::span<const std::byte> mine, std::span<const std::int64_t> /*sizes*/,
                 std::span<std::byte> all) override {
    auto out = all.begin();
    for (const auto& part : exchange(mine)) out = std::ranges::copy(part, out).out;
  }

  std::unique_ptr<Transport> subgroup(bool member) override {
    std::vector<std::int64_t> members(static_cast<std::size_t>(size()));
    members[rank_] = member ? 1 : 0;
    allreduce(members, Reduction::sum);
    if (rank_ == 0) group_->child = std::make_shared<Group>(static_cast<int>(std::ranges::count(members, 1)));
    group_->barrier.arrive_and_wait();
    if (!member) return nullptr;
    const auto before = std::count(members.begin(), members.begin() + rank_, 1);
    return std::make_unique<ThreadTransport>(group_->child, static_cast<int>(before));
  }

  engine::Note ask(int rank, const engine::Note& question) override {
    const std::lock_guard lock(group_->mutex);
    return group_->answerers[rank] ? group_->answerers[rank](question) : engine::Note{};
  }

  void answer_with(engine::Answerer answerer) override {
    const std::lock_guard lock(group_->mutex);
    group_->answerers[rank_] = std::move(answerer);
  }

  void on_mpi_thread(const std::function<void(int)>& /*call*/) override {
    throw std::logic_error("ranks that are threads have no MPI");
  }

 private:
  std::vector<engine::Bytes> exchange(std::span<const std::byte> mine) {
    group_->posted[rank_].assign(mine.begin(), mine.end());
    group_->barrier.arrive_and_wait();
    auto all = group_->posted;
    group_->barrier.arrive_and_wait();
    return all;
  }

  std::shared_ptr<Group> group_;
  int rank_;
};

}  // namespace

void on_ranks(const RankSetup& setup, const std::function<void(engine::Context&)>& body) {
  const auto group = std::make_shared<Group>(setup.ranks);
  const auto run_rank = [&](int rank) {
    engine::Communicator ranks(setup.ranks > 1 ? std::make_unique<ThreadTransport>(group, rank) : nullptr);
    engine::Runtime runtime(setup.memory, setup.threads);
    engine::Job job{.runtime = runtime, .observer = setup.observer};
    engine::Context context(job, ranks);
    ranks.together([&] { body(context); });
  };
  std::vector<std::future<void>> others;
  for (int rank = 1; rank < setup.ranks; ++rank)
    others.push_back(std::async(std::launch::async, run_rank, rank));
  run_rank(0);
  for (auto& other : others) other.get();
}

}  // namespace mixtide::testing
