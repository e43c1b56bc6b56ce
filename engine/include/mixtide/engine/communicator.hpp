#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <mixtide/engine/archive.hpp>
#include <mixtide/engine/transport.hpp>

namespace mixtide::engine {

/// A group of ranks, used by one thread at a time. Members marked collective must be called by all its
/// ranks in the same order.
///
/// Every collective begins with a small agreement on whether all ranks are well. A rank that throws inside
/// together() joins the next agreement as failed, and then every rank throws that same error. No rank is left
/// waiting and no message in flight. After that, all collectives rethrow it.
class Communicator {
 public:
  /// This process alone; no MPI.
  Communicator() = default;
  explicit Communicator(std::unique_ptr<Transport> transport) : transport_(std::move(transport)) {}
  /// All ranks under a launcher, else this process alone. Collective.
  static Communicator world();

  int rank() const { return transport_ ? transport_->rank() : 0; }
  int size() const { return transport_ ? transport_->size() : 1; }
  bool is_root() const { return rank() == 0; }

  /// Collective. Runs `work`, which may use this communicator; if it throws on any rank, all throw. Nests.
  void together(const std::function<void()>& work);

  /// Collective, and the agreement itself: how many ranks are still busy, the sum of `work_done`, and how
  /// many ask for a pause.
  struct Pulse {
    std::int64_t busy_ranks = 0;
    std::int64_t work_done = 0;
    std::int64_t pausing_ranks = 0;
  };
  Pulse pulse(bool busy, std::int64_t work_done, bool pausing = false);

  /// Collective, in place.
  void sum(std::span<std::int64_t> values);
  void max(std::span<std::int64_t> values);
  std::int64_t sum(std::int64_t value);
  std::int64_t max(std::int64_t value);

  /// Collective. `bytes` has the same size everywhere.
  void broadcast(std::span<std::byte> bytes, int root = 0);

  /// Collective. Copies the root's value, of any type an Archive takes, to all ranks.
  template <class Value>
  void share(Value& value, int root = 0) {
    if (size() == 1) return;
    Bytes bytes = rank() == root ? to_bytes(value) : Bytes();
    bytes.resize(static_cast<std::size_t>(max(static_cast<std::int64_t>(bytes.size()))));
    broadcast(bytes, root);
    if (rank() != root) from_bytes(bytes, value);
  }

  /// Collective. Every rank's value, in rank order; under 2 GiB in all.
  template <class Value>
  std::vector<Value> gather(Value mine) {
    const std::vector<Bytes> parts = gather_bytes(to_bytes(mine));
    std::vector<Value> values(parts.size());
    for (std::size_t i = 0; i < parts.size(); ++i) from_bytes(parts[i], values[i]);
    return values;
  }

  /// Collective. An independent communicator of the ranks that pass true; nothing on the others.
  /// Unless all pass true this blocks in MPI, so a stage that calls it must be exclusive.
  std::optional<Communicator> subgroup(bool member);
  Communicator duplicate() { return *subgroup(true); }

  /// Another rank's answer. It comes once that rank has an answerer, or else as zeros when it is in a
  /// collective.
  Note ask(int rank, const Note& question) { return transport_->ask(rank, question); }
  /// Another thread calls `answerer` for each question, until this is called with null. It must be quick, and
  /// neither throw nor communicate. Needs size() > 1.
  void answer_with(Answerer answerer) { transport_->answer_with(std::move(answerer)); }

  /// Runs `call` on the thread that owns MPI and waits; for libraries that call MPI themselves. The argument
  /// is this group's handle for MPI_Comm_f2c. Needs size() > 1; any thread may call it. If `call` is a
  /// blocking collective, call pulse() first and mark the stage exclusive.
  void on_mpi_thread(const std::function<void(int)>& call) { transport_->on_mpi_thread(call); }

 private:
  Pulse agree(const std::exception_ptr& local_failure, const Pulse& mine);
  void reduce(std::span<std::int64_t> values, Reduction reduction);
  std::vector<Bytes> gather_bytes(const Bytes& mine);

  std::unique_ptr<Transport> transport_;
  std::exception_ptr failure_;
};

}  // namespace mixtide::engine
