#include <algorithm>
#include <climits>
#include <cstdlib>
#include <utility>
#include <vector>

#include <mixtide/engine/transport.hpp>

#include "mpi_thread.hpp"

namespace mixtide::engine {
namespace {

/// Long messages go in pieces, which keeps counts within int and MPI's buffers small.
template <class Item, class Send>
void in_pieces(std::span<Item> items, Send send) {
  constexpr std::size_t piece = (std::size_t{512} << 10) / sizeof(Item);
  for (std::size_t first = 0; first < items.size(); first += piece) {
    MpiThread::instance().run([&](MPI_Request* request) {
      check_mpi(send(&items[first], static_cast<int>(std::min(piece, items.size() - first)), request));
    });
  }
}

class MpiTransport : public Transport {
 public:
  /// On the MPI thread. Takes ownership.
  explicit MpiTransport(MPI_Comm comm) : comm_(comm) {
    check_mpi(MPI_Comm_rank(comm_, &rank_));
    check_mpi(MPI_Comm_size(comm_, &size_));
  }
  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;

  ~MpiTransport() override {
    MpiThread::instance().run([this](MPI_Request*) {
      int ended = 0;
      MPI_Finalized(&ended);
      if (ended == 0) MPI_Comm_free(&comm_);
    });
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void rendezvous(std::span<std::int64_t> values) override {
    MpiThread::instance().run(
        [&](MPI_Request* request) {
          check_mpi(MPI_Iallreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_INT64_T,
                                   MPI_SUM, comm_, request));
        },
        MpiThread::Wait::patient, [this] { answer_questions(); });
  }

  void allreduce(std::span<std::int64_t> values, Reduction reduction) override {
    in_pieces(values, [&](std::int64_t* piece, int count, MPI_Request* request) {
      return MPI_Iallreduce(MPI_IN_PLACE, piece, count, MPI_INT64_T,
                            reduction == Reduction::sum ? MPI_SUM : MPI_MAX, comm_, request);
    });
  }

  void broadcast(std::span<std::byte> bytes, int root) override {
    in_pieces(bytes, [&](std::byte* piece, int count, MPI_Request* request) {
      return MPI_Ibcast(piece, count, MPI_BYTE, root, comm_, request);
    });
  }

  void allgather(std::span<const std::byte> mine, std::span<const std::int64_t> sizes,
                 std::span<std::byte> all) override {
    if (all.size() > INT_MAX) throw Error("ranks tried to gather more than 2 GiB in one message");
    std::vector<int> counts;
    std::vector<int> offsets;
    for (const std::int64_t size : sizes) {
      offsets.push_back(counts.empty() ? 0 : offsets.back() + counts.back());
      counts.push_back(static_cast<int>(size));
    }
    MpiThread::instance().run([&](MPI_Request* request) {
      check_mpi(MPI_Iallgatherv(mine.data(), counts[rank_], MPI_BYTE, all.data(), counts.data(),
                                offsets.data(), MPI_BYTE, comm_, request));
    });
  }

  std::unique_ptr<Transport> subgroup(bool member) override { return split(comm_, member); }

  /// Unlike a split this does not block, so stages that overlap may do it in any order.
  std::unique_ptr<Transport> duplicate() override {
    MPI_Comm comm = MPI_COMM_NULL;
    std::unique_ptr<Transport> copy;
    MpiThread::instance().run([&](MPI_Request* request) { check_mpi(MPI_Comm_idup(comm_, &comm, request)); });
    MpiThread::instance().run([&](MPI_Request*) { copy = std::make_unique<MpiTransport>(comm); });
    return copy;
  }

  Note ask(int rank, const Note& question) override {
    MpiThread& thread = MpiThread::instance();
    Note answer{};
    thread.run(
        [&](MPI_Request* request) {
          check_mpi(MPI_Irecv(answer.data(), sizeof answer, MPI_BYTE, rank, answer_tag, comm_, request));
          thread.outbox().send(comm_, rank, question_tag, question);
        },
        MpiThread::Wait::calm, [this] { answer_questions(); });
    return answer;
  }

  void answer_with(Answerer answerer) override {
    const std::lock_guard lock(answerer_mutex_);
    answerer_ = std::move(answerer);
    if (!answerer_ || std::exchange(listening_, true)) return;
    MpiThread::instance().repeat([this] { return !listen(); }, MpiThread::Wait::background);
  }

  void on_mpi_thread(const std::function<void(int)>& call) override {
    MpiThread::instance().run([&](MPI_Request*) { call(static_cast<int>(MPI_Comm_c2f(comm_))); });
  }

  static std::unique_ptr<Transport> split(MPI_Comm parent, bool member) {
    std::unique_ptr<Transport> group;
    MpiThread::instance().run([&](MPI_Request*) {
      MPI_Comm comm = MPI_COMM_NULL;
      check_mpi(MPI_Comm_split(parent, member ? 0 : MPI_UNDEFINED, 0, &comm));
      if (member) group = std::make_unique<MpiTransport>(comm);
    });
    return group;
  }

 private:
  enum Tag { question_tag, answer_tag };

  void answer_questions() {
    while (const std::optional<Letter> question = receive(comm_, question_tag)) {
      const std::lock_guard lock(answerer_mutex_);
      MpiThread::instance().outbox().send(comm_, question->from, answer_tag,
                                          answerer_ ? answerer_(question->note) : Note{});
    }
  }

  /// False once there is no answerer. Operations are polled in order, so this sees that before the
  /// destructor's operation runs.
  bool listen() {
    {
      const std::lock_guard lock(answerer_mutex_);
      if (!answerer_) return listening_ = false;
    }
    answer_questions();
    return true;
  }

  std::mutex answerer_mutex_;
  Answerer answerer_;
  bool listening_ = false;
  MPI_Comm comm_;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace

std::optional<int> launcher_rank() {
  // Set by Open MPI's mpirun, by PMIx launchers such as srun --mpi=pmix, and by MPICH's and Intel's.
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"}) {
    if (const char* rank = std::getenv(name)) return static_cast<int>(std::strtol(rank, nullptr, 10));
  }
  return std::nullopt;
}

std::string mpi_library() {
  std::string text(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
  int length = 0;
  check_mpi(MPI_Get_library_version(text.data(), &length));
  return text.substr(0, text.find_first_of(std::string(",\n\0", 3)));
}

std::unique_ptr<Transport> mpi_world() {
  MpiThread::instance().start_heartbeat();
  return MpiTransport::split(MPI_COMM_WORLD, true);
}

std::unique_ptr<Transport> mpi_group(int handle) {
  int running = 0;
  int ended = 0;
  MPI_Initialized(&running);
  MPI_Finalized(&ended);
  if (running == 0 || ended != 0) {
    throw UsageError(
        "a communicator was given, but " + mpi_library() +
        " is not running. Start MPI first, and use the same library that mixtide was built with.");
  }
  MPI_Comm comm = MPI_COMM_NULL;
  MpiThread::instance().run([&](MPI_Request*) { comm = MPI_Comm_f2c(handle); });
  if (comm == MPI_COMM_NULL || comm == MPI_Comm())
    throw UsageError("the communicator is null or has been freed");
  return MpiTransport::split(comm, true);
}

}  // namespace mixtide::engine
