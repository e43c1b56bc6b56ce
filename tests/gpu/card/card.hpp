#pragma once

#include <gtest/gtest.h>

#include <mixtide/gpu/gpus.hpp>

#include "rig/rig.hpp"

namespace mixtide::testing {

/// Empty if this process has a card.
inline std::string why_no_card() {
  const auto driver = gpu::cuda_driver();
  return driver ? error_of([&] { driver->cards(); }) : "this build has no CUDA";
}

#define MIXTIDE_NEEDS_A_CARD() \
  if (const std::string why = ::mixtide::testing::why_no_card(); !why.empty()) GTEST_SKIP() << why

}  // namespace mixtide::testing
