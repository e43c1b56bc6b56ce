#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include <mixtide/engine/context.hpp>
#include <mixtide/gpu/program.hpp>

#include "card.hpp"

namespace mixtide::gpu {

/// Sums accumulators over the cards of all ranks with NCCL.
///
/// Connecting takes seconds, so a process has one for all its jobs. Only one job at a time may use it, since
/// ranks could interleave the reductions of two jobs differently; the others reduce on the host.
class Reducer {
 public:
  /// One card's accumulator, and the stream that has filled it.
  struct Member {
    std::int64_t* words = nullptr;
    Stream* stream = nullptr;
  };
  using Lease = std::unique_ptr<Reducer, void (*)(Reducer*)>;

  /// Collective. Connects, and proves the connection with one sum. Throws Error if that fails in time.
  Reducer(engine::Communicator& ranks, std::unique_ptr<Nccl> nccl, std::span<Card* const> cards,
          std::chrono::milliseconds patience);

  /// Collective. Null on all ranks unless they are the ones that connected and it is free and whole on each.
  static Lease lease(engine::Communicator& ranks, Reducer* reducer);

  /// Collective. Leaves the grand total in every accumulator. A failure aborts the connection for good.
  void reduce(engine::Communicator& ranks, const Program& program, std::span<const Member> members);

 private:
  void prove(engine::Communicator& ranks, std::span<Card* const> cards, std::int64_t members);
  void all_reduce(engine::Communicator& ranks, std::span<const Member> members, std::size_t from,
                  std::size_t to, std::size_t words, engine::Reduction reduction);
  void await_streams(engine::Communicator& ranks, std::span<const Member> members);
  void await(engine::Communicator& ranks, const std::function<bool()>& ready);

  std::unique_ptr<Nccl> nccl_;
  std::unique_ptr<Clique> clique_;
  int ranks_;
  std::chrono::milliseconds patience_;
  std::atomic<bool> leased_ = false;
};

}  // namespace mixtide::gpu
