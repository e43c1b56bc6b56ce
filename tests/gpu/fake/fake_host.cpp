#include "fake_host.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include <mixtide/error.hpp>
#include <mixtide/gpu/program.hpp>

#include "emulator/emulator.hpp"
#include "state.hpp"

namespace mixtide::gpu::fake {

bool State::call_fails() { return calls++ == failing_call; }

void State::call(int card) {
  if (call_fails() || cards[card].fault == Fault::lost) {
    throw Error("GPU " + std::to_string(card) + " failed: an injected failure");
  }
}

void State::require(bool condition, const char* misuse) {
  if (!condition) misuses.emplace_back(misuse);
}

const Allocation* State::allocation_at(const void* address, std::size_t bytes) const {
  const auto* start = static_cast<const std::byte*>(address);
  auto next = allocations.upper_bound(start);
  if (next == allocations.begin()) return nullptr;
  --next;
  const auto offset = reinterpret_cast<std::uintptr_t>(start) - reinterpret_cast<std::uintptr_t>(next->first);
  return offset < next->second.size && bytes <= next->second.size - offset ? &next->second : nullptr;
}

void State::require_on_card(int card, const void* address, std::size_t bytes) {
  const Allocation* found = allocation_at(address, bytes);
  require(found != nullptr && found->place == Place::device && found->card == card,
          "a stream used memory that is not on its card");
}

bool State::reach(const Mark& mark) {
  if (!mark.queue) return true;
  Queue& queue = *mark.queue;
  for (; queue.done < mark.steps; ++queue.done, queue.steps.pop_front()) {
    const Fault fault = cards[queue.card].fault;
    if (fault == Fault::hangs || fault == Fault::lost || !queue.steps.front().attempt()) return false;
  }
  return true;
}

namespace {

using Lock = std::lock_guard<std::recursive_mutex>;

bool has_passed(State& state, int card, const Mark& mark) {
  if (state.cards[card].fault == Fault::lost) state.call(card);
  return state.reach(mark);
}

struct FakeEvent : Event {
  FakeEvent(State& host, int index) : state(host), card(index) { ++state.events; }
  ~FakeEvent() override {
    const Lock lock(state.mutex);
    --state.events;
  }
  bool done() override {
    const Lock lock(state.mutex);
    return has_passed(state, card, mark);
  }

  State& state;
  int card;
  Mark mark;
};

class FakeStream : public Stream {
 public:
  FakeStream(State& state, int card) : state_(state), card_(card), queue_(std::make_shared<Queue>()) {
    queue_->card = card;
    state_.queues.push_back(queue_);
  }
  ~FakeStream() override {
    const Lock lock(state_.mutex);
    state_.require(queue_->steps.empty() || card().fault != Fault::none, "a stream was destroyed at work");
    queue_->done = queue_->end();
    queue_->steps.clear();
    std::erase(state_.queues, queue_);
  }

  void launch(const Launch& launch) override {
    const Lock lock(state_.mutex);
    std::vector<const void*> memory(launch.argument.size() / sizeof(void*));
    std::memcpy(memory.data(), launch.argument.data(), memory.size() * sizeof(void*));
    std::erase_if(memory, [&](const void* word) { return state_.allocation_at(word, 1) == nullptr; });
    enqueue(memory, [launch, argument = std::vector(launch.argument.begin(), launch.argument.end())] {
      emulator::run({launch.kernel, launch.grid, argument});
    });
    launches_ = true;
    ++card().use.launches;
  }

  void upload(void* device, const void* host, std::size_t bytes) override {
    const Lock lock(state_.mutex);
    check_copy(device, host, bytes);
    enqueue({device, host}, [device, host, bytes, this] {
      std::memcpy(device, host, bytes);
      // Of a float32, this is a high bit of the fraction. A stream that launches nothing carries rows.
      if (card().fault == Fault::wrong_bits && !launches_)
        static_cast<std::byte*>(device)[2] ^= std::byte{0x20};
    });
    card().use.uploaded_bytes += bytes;
  }

  void download(void* host, const void* device, std::size_t bytes) override {
    const Lock lock(state_.mutex);
    check_copy(device, host, bytes);
    enqueue({device, host}, [=] { std::memcpy(host, device, bytes); });
  }

  void zero(void* device, std::size_t bytes) override {
    const Lock lock(state_.mutex);
    state_.require_on_card(card_, device, bytes);
    enqueue({device}, [=] { std::memset(device, 0, bytes); });
  }

  void record(Event& event) override {
    const Lock lock(state_.mutex);
    state_.call(card_);
    auto& fake = static_cast<FakeEvent&>(event);
    state_.require(fake.card == card_, "an event was recorded on another card");
    fake.mark = {queue_, queue_->end()};
  }

  void wait(Event& event) override {
    const Lock lock(state_.mutex);
    state_.call(card_);
    queue_->steps.push_back(
        {[this, mark = static_cast<FakeEvent&>(event).mark] { return state_.reach(mark); }});
  }

  bool idle() override {
    const Lock lock(state_.mutex);
    return has_passed(state_, card_, {queue_, queue_->end()});
  }

  const std::shared_ptr<Queue>& queue() const { return queue_; }

 private:
  FakeCard& card() { return state_.cards[card_]; }

  void enqueue(std::vector<const void*> memory, const std::function<void()>& work) {
    state_.call(card_);
    const auto attempt = [work] {
      work();
      return true;
    };
    queue_->steps.push_back({attempt, std::move(memory)});
  }

  void check_copy(const void* device, const void* host, std::size_t bytes) {
    state_.require_on_card(card_, device, bytes);
    const Allocation* found = state_.allocation_at(host, bytes);
    state_.require(found != nullptr && found->place == Place::pinned,
                   "a copy used memory that is not pinned");
  }

  State& state_;
  int card_;
  std::shared_ptr<Queue> queue_;
  bool launches_ = false;
};

class FakeDriver : public Driver {
 public:
  FakeDriver(std::shared_ptr<State> state, std::vector<int> visible)
      : state_(std::move(state)), visible_(std::move(visible)) {}

  std::uint64_t host_bytes(std::size_t cards, bool /*nccl*/) const override {
    return cards * state_->host_bytes;
  }
  std::string version() const override { return "fake"; }

  std::vector<CardInfo> cards() override {
    if (visible_.empty()) throw Error("no NVIDIA driver is installed");
    std::vector<CardInfo> cards;
    for (const int card : visible_) {
      const std::string number = std::to_string(card);
      cards.push_back({static_cast<int>(cards.size()), "Fake " + number, "GPU-fake-" + number + "f",
                       "bus " + number, 90, state_->cards[card].memory});
    }
    return cards;
  }

  Tier open(int card) override {
    const Lock lock(state_->mutex);
    if (at(card).fault == Fault::unusable) throw Error(cards()[card].label() + " cannot be opened");
    return at(card).tier;
  }

  std::uint64_t free_bytes(int card) override {
    const Lock lock(state_->mutex);
    return at(card).memory - at(card).occupied - at(card).allocated;
  }

  void* allocate(int card, Place place, std::size_t bytes) override {
    const Lock lock(state_->mutex);
    if (state_->call_fails() || (place == Place::device && bytes > free_bytes(card))) return nullptr;
    Allocation allocation{visible_[card], place, std::vector(bytes + buffer_alignment, std::byte{0xff}),
                          bytes};
    void* start = allocation.bytes.data();
    std::size_t room = allocation.bytes.size();
    std::align(buffer_alignment, bytes, start, room);
    state_->allocations[static_cast<std::byte*>(start)] = std::move(allocation);
    if (place == Place::device) at(card).allocated += bytes;
    at(card).use.peak_bytes = std::max(at(card).use.peak_bytes, at(card).allocated);
    return start;
  }

  void release(int card, Place place, void* memory) noexcept override {
    const Lock lock(state_->mutex);
    const Allocation* allocation = state_->allocation_at(memory, 1);
    state_->require(allocation != nullptr && allocation->place == place, "memory was released wrongly");
    if (allocation == nullptr) return;
    for (const auto& queue : state_->queues) {
      if (state_->cards[queue->card].fault == Fault::lost) continue;
      for (const Queue::Step& step : queue->steps) {
        for (const void* used : step.memory) {
          state_->require(state_->allocation_at(used, 1) != allocation, "memory was released in use");
        }
      }
    }
    if (place == Place::device) at(card).allocated -= allocation->size;
    state_->allocations.erase(static_cast<std::byte*>(memory));
  }

  std::unique_ptr<Stream> make_stream(int card) override { return make<FakeStream>(card); }
  std::unique_ptr<Event> make_event(int card) override { return make<FakeEvent>(card); }

  std::unique_ptr<Nccl> load_nccl(const std::string& path) override {
    const Lock lock(state_->mutex);
    if (state_->nccl_fault == NcclFault::missing)
      throw Error("NCCL was not loaded (there is no " + path + ")");
    return make_nccl(state_, visible_);
  }

 private:
  FakeCard& at(int card) { return state_->cards[visible_[card]]; }

  template <class Object>
  std::unique_ptr<Object> make(int card) {
    const Lock lock(state_->mutex);
    state_->call(visible_[card]);
    return std::make_unique<Object>(*state_, visible_[card]);
  }

  std::shared_ptr<State> state_;
  std::vector<int> visible_;
};

/// Holds the lock until the end of the caller's statement.
struct Locked {
  explicit Locked(const std::shared_ptr<State>& host) : lock(host->mutex), state(host.get()) {}
  State* operator->() const { return state; }
  Lock lock;
  State* state;
};

}  // namespace

const std::shared_ptr<Queue>& queue_of(Stream& stream) { return static_cast<FakeStream&>(stream).queue(); }

Host::Host(int cards, Tier tier, std::uint64_t memory) : state_(std::make_shared<State>()) {
  state_->cards.resize(static_cast<std::size_t>(cards), {.tier = tier, .memory = memory});
}

std::shared_ptr<Driver> Host::driver(std::vector<int> visible) const {
  if (visible.empty()) {
    visible.resize(state_->cards.size());
    std::iota(visible.begin(), visible.end(), 0);
  }
  return std::make_shared<FakeDriver>(state_, std::move(visible));
}

void Host::set_fault(int card, Fault fault) { Locked(state_)->cards[card].fault = fault; }
void Host::set_nccl_fault(NcclFault fault) { Locked(state_)->nccl_fault = fault; }
void Host::set_tier(int card, Tier tier) { Locked(state_)->cards[card].tier = tier; }
void Host::set_host_bytes(std::uint64_t bytes) { Locked(state_)->host_bytes = bytes; }
void Host::occupy(int card, std::uint64_t bytes) { Locked(state_)->cards[card].occupied = bytes; }

void Host::fail_after(std::uint64_t calls) {
  const Lock lock(state_->mutex);
  state_->failing_call = state_->calls + calls;
}

CardUse Host::use(int card) const { return Locked(state_)->cards[card].use; }
std::uint64_t Host::calls() const { return Locked(state_)->calls; }
std::uint64_t Host::reductions() const { return Locked(state_)->reductions; }

void Host::reset_use() {
  const Lock lock(state_->mutex);
  for (FakeCard& card : state_->cards) card.use = {};
  state_->calls = 0;
  state_->failing_call.reset();
  state_->reductions = 0;
}

std::size_t Host::live_objects() const {
  const Lock lock(state_->mutex);
  return state_->allocations.size() + state_->queues.size() + state_->events;
}

std::vector<std::string> Host::misuses() const { return Locked(state_)->misuses; }

}  // namespace mixtide::gpu::fake
