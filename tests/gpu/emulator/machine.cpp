#include "emulator/machine.hpp"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "device/primitives.hpp"
#include "emulator/fiber.hpp"

namespace mixtide::gpu::emulator {
namespace {

using kernels::warp_size;

enum class State { ready, at_instruction, at_barrier, done };

void thread_body();

struct Thread {
  explicit Thread(int position) : index(position), fiber(thread_body, position) {}

  int index;
  State state = State::done;
  void (*instruction)(const Lanes&) = nullptr;
  void* operands = nullptr;
  Unfinished unfinished;
  Fiber fiber;
};

class Machine {
 public:
  void run(const Grid& launched, const Options& wanted) {
    grid = &launched;
    options = &wanted;
    while (std::ssize(threads_) < grid->threads)
      threads_.push_back(std::make_unique<Thread>(threads_.size()));
    try {
      for (int i = 0; i < static_cast<int>(grid->size); ++i)
        run_block(in_order(i, static_cast<int>(grid->size)));
    } catch (...) {
      running = nullptr;
      threads_.clear();  // They stopped halfway through the kernel.
      throw;
    }
  }

  void park(State state) const {
    running->state = state;
    running->fiber.suspend();
  }

  const Grid* grid = nullptr;
  const Options* options = nullptr;
  int block = 0;
  Thread* running = nullptr;  ///< Null while an instruction runs for a whole warp.
  const char* failure = nullptr;
  bool published = true;

 private:
  int in_order(int i, int count) const { return options->reversed ? count - 1 - i : i; }

  void run_block(int index) {
    block = index;
    published = true;
    std::ranges::fill(grid->shared, std::byte{0xff});
    const auto threads = std::span(threads_).first(grid->threads);
    const int warps = grid->threads / warp_size;
    for (;;) {
      for (const auto& thread : threads) thread->state = State::ready;
      for (int i = 0; i < warps; ++i) run_warp(threads.subspan(in_order(i, warps) * warp_size, warp_size));
      const auto done =
          std::ranges::count(threads, State::done, [](const auto& thread) { return thread->state; });
      if (done == grid->threads) return;
      if (done > 0) fail("some threads ended while others wait at a barrier");
      published =
          std::ranges::none_of(threads, [](const auto& thread) { return thread->unfinished.unpublished; });
    }
  }

  /// Until every lane has ended or reached a barrier.
  void run_warp(std::span<const std::unique_ptr<Thread>> warp) {
    for (;;) {
      int waiting = 0;
      Lanes lanes{};
      for (int i = 0; i < warp_size; ++i) {
        const int lane = in_order(i, warp_size);
        running = warp[lane].get();
        running->fiber.resume();
        waiting += running->state == State::at_instruction ? 1 : 0;
        lanes[lane] = running->operands;
        running = nullptr;
        if (failure != nullptr) fail(std::exchange(failure, nullptr));
      }
      if (waiting == 0) return;
      const auto same = [&](const auto& thread) { return thread->instruction == warp[0]->instruction; };
      if (waiting < warp_size || !std::ranges::all_of(warp, same)) {
        fail("the lanes of a warp did not reach a collective instruction together");
      }
      warp[0]->instruction(lanes);
    }
  }

  std::vector<std::unique_ptr<Thread>> threads_;
};

/// The one that is running a launch on this host thread.
[[gnu::tls_model("initial-exec")]] thread_local Machine* machine = nullptr;

void thread_body() {
  for (;;) {
    machine->grid->kernel();
    Unfinished& left = unfinished();
    if (!left.copies.empty() || !left.products.empty()) fail("a thread ended without waiting for its work");
    left.groups = 0;
    left.unpublished = left.fenced = false;
    machine->park(State::done);
  }
}

}  // namespace

void run_grid(const Grid& grid, const Options& options) {
  if (grid.size == 0 || grid.size > 0x7fffffff) throw std::logic_error("a card would refuse this grid");
  thread_local Machine own;  // Fibers are kept from launch to launch.
  machine = &own;
  own.run(grid, options);
}

Unfinished& unfinished() { return machine->running->unfinished; }

const Options& options() { return *machine->options; }

void fail(const char* reason) {
  if (machine->running == nullptr) throw std::logic_error(reason);
  machine->failure = reason;
  machine->park(State::done);
  std::abort();  // A fiber that failed is never resumed.
}

void require_shared(const void* address, std::size_t bytes) {
  const auto offset = reinterpret_cast<std::uintptr_t>(address) -
                      reinterpret_cast<std::uintptr_t>(machine->grid->shared.data());
  const std::size_t size = machine->grid->shared.size();
  if (offset % 16 != 0 || offset > size || bytes > size - offset) fail("a bad address in shared memory");
}

void require_published() {
  if (!machine->published) fail("a warpgroup product follows copies that were not published");
}

void meet_warp(void (*instruction)(const Lanes&), void* operands) {
  machine->running->instruction = instruction;
  machine->running->operands = operands;
  machine->park(State::at_instruction);
}

}  // namespace mixtide::gpu::emulator

namespace mixtide::gpu::kernels {

using emulator::machine;

int thread_index() { return machine->running->index; }

int grid_index() { return machine->block; }

void barrier(const char* file, int line) {
  const emulator::Options& options = *machine->options;
  if (options.barriers != nullptr || !options.dropped_barrier.empty()) {
    const std::string_view path(file);
    const std::string place = std::string(path.substr(path.rfind('/') + 1)) + ':' + std::to_string(line);
    if (options.barriers != nullptr) options.barriers->insert(place);
    if (place == options.dropped_barrier) return;
  }
  machine->park(emulator::State::at_barrier);
}

}  // namespace mixtide::gpu::kernels
