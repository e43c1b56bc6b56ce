#pragma once

#include <cstring>
#include <new>
#include <utility>

#include "emulator/emulator.hpp"
#include "rig.hpp"

namespace mixtide::gpu::testing {

class EmulatedBackend final : public Backend {
 public:
  explicit EmulatedBackend(emulator::Options options = {}) : options_(std::move(options)) {}

  void launch(const Launch& launch) override { emulator::run(launch, options_); }

  Memory allocate(std::size_t bytes) override {
    constexpr std::align_val_t alignment{buffer_alignment};
    return {std::memset(operator new(bytes, alignment), 0xff, bytes),
            [](void* memory) { operator delete(memory, alignment); }};
  }

  void copy(void* to, const void* from, std::size_t bytes) override { std::memcpy(to, from, bytes); }

 private:
  emulator::Options options_;
};

}  // namespace mixtide::gpu::testing
