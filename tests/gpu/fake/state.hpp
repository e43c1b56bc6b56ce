#pragma once

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>

#include "fake_host.hpp"

namespace mixtide::gpu::fake {

/// A stream's work that has not been done yet.
struct Queue {
  struct Step {
    std::function<bool()> attempt;  ///< False if it must wait for the host or for another process.
    std::vector<const void*> memory = {};
  };
  int card = 0;
  std::deque<Step> steps;
  std::uint64_t done = 0;

  std::uint64_t end() const { return done + steps.size(); }
};

/// The place in a queue after so many steps.
struct Mark {
  std::shared_ptr<Queue> queue;
  std::uint64_t steps = 0;
};

struct FakeCard {
  Tier tier = Tier::plain;
  Fault fault = Fault::none;
  std::uint64_t memory = 0;
  std::uint64_t occupied = 0;
  std::uint64_t allocated = 0;
  CardUse use;
};

struct Allocation {
  int card = 0;
  Place place = Place::device;
  std::vector<std::byte> bytes;  ///< With room to align its start.
  std::size_t size = 0;
};

struct NcclGroup;

/// Its members expect the mutex to be held.
struct State {
  std::recursive_mutex mutex;
  std::vector<FakeCard> cards;
  std::map<const std::byte*, Allocation> allocations;
  std::vector<std::shared_ptr<Queue>> queues;
  std::size_t events = 0;
  std::uint64_t host_bytes = 0;
  std::uint64_t calls = 0;
  std::optional<std::uint64_t> failing_call;
  std::vector<std::string> misuses;

  NcclFault nccl_fault = NcclFault::none;
  std::vector<std::shared_ptr<NcclGroup>> groups;
  std::uint64_t reductions = 0;

  /// Counts a call, and tells whether it is the one that fails.
  bool call_fails();
  /// The same, but throws Error for that call and for a lost card.
  void call(int card);
  void require(bool condition, const char* misuse);
  const Allocation* allocation_at(const void* address, std::size_t bytes) const;
  void require_on_card(int card, const void* address, std::size_t bytes);
  /// Does what it takes to get there, and no more.
  bool reach(const Mark& mark);
};

/// `stream` is a fake one.
const std::shared_ptr<Queue>& queue_of(Stream& stream);

/// `visible` maps the process's cards to the host's.
std::unique_ptr<Nccl> make_nccl(std::shared_ptr<State> state, std::vector<int> visible);

}  // namespace mixtide::gpu::fake
