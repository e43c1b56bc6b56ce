#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "emulator/emulator.hpp"

/// Runs thread blocks one at a time, each thread on a fiber.
namespace mixtide::gpu::emulator {

struct Grid {
  std::uint32_t size;
  int threads;
  std::span<std::byte> shared;  ///< Filled with NaN for each thread block.
  std::function<void()> kernel;
};

void run_grid(const Grid& grid, const Options& options);

// The rest is for the running thread of a kernel.

struct Copy {
  void* to;
  std::array<std::byte, 16> bytes;
  int group;
};

struct GroupProduct {
  float (*c)[4];
  std::array<std::uint32_t, 4> a;
  const std::byte* b;
  bool transposed;
  bool add;
};

/// What a thread has started and not yet waited for. It takes effect only at the wait.
struct Unfinished {
  std::vector<Copy> copies;
  int groups = 0;
  bool unpublished = false;  ///< It has copies that warpgroup products may not see yet.
  bool fenced = false;
  std::vector<GroupProduct> products;
};
Unfinished& unfinished();

const Options& options();

/// Ends the launch with a std::logic_error.
[[noreturn]] void fail(const char* reason);

/// Fails unless the bytes lie in shared memory, from a multiple of 16.
void require_shared(const void* address, std::size_t bytes);
/// Fails unless every thread's copies were published before the last barrier.
void require_published();

using Lanes = std::array<void*, 32>;

/// Waits for all lanes of the warp to bring their operands to the same instruction, which then runs once.
void meet_warp(void (*instruction)(const Lanes&), void* operands);

}  // namespace mixtide::gpu::emulator
