#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include <mixtide/algorithms/kernels.hpp>

#include "card.hpp"
#include "reducer.hpp"

namespace mixtide::gpu {

/// The cards that one rank works with, and how.
struct DeviceSetup {
  std::vector<Card*> cards;
  Tier tier =
      Tier::plain;  ///< The same on all cards of all ranks, so that it is no matter which gets a block.
  Reducer* reducer = nullptr;
  std::size_t batch_blocks = 0;  ///< See Options.
  bool cache = false;
};

/// What the setup points to outlives the device.
std::unique_ptr<algorithms::Device> make_device(DeviceSetup setup);

/// Of a device that make_device() made.
const DeviceSetup& setup_of(const algorithms::Device& device);

/// For people.
std::string describe(Tier tier);

/// Runs one small block through the card's kernels and the CPU's. Throws an Error that names the card if they
/// differ.
void check_against_cpu(Card& card, Tier tier);

}  // namespace mixtide::gpu
