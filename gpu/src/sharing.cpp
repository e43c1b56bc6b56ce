#include <mixtide/gpu/sharing.hpp>

#include <algorithm>

#include "arena.hpp"
#include "device.hpp"

namespace mixtide::gpu {
namespace {

/// Settles the batches and the cache of a setup for `wanted` jobs. Returns how many fit.
std::size_t make_room_for(DeviceSetup& setup, const Crowd& crowd, std::size_t wanted) {
  std::uint64_t room = UINT64_MAX;
  for (const Card* card : setup.cards)
    room = std::min({room, card->budget().available(), card->usable_bytes()});
  const std::uint64_t blocks = (crowd.blocks + setup.cards.size() - 1) / setup.cards.size();
  const auto fitting = [&](std::uint64_t cached_blocks) {
    std::uint64_t most = 1;
    for (const algorithms::Workload& workload : crowd.workloads) {
      const Target target{workload, setup.tier};
      most = std::max(most, arena_bytes(target, crowd.row_bytes, largest_batch(target, setup.batch_blocks),
                                        cached_blocks));
    }
    return room / most;
  };

  const std::size_t preferred = largest_batch({crowd.workloads.front(), setup.tier}, setup.batch_blocks);
  setup.batch_blocks = std::clamp<std::uint64_t>(blocks, 1, preferred);
  while (setup.batch_blocks > 1 && fitting(0) < wanted) setup.batch_blocks /= 2;
  // Large jobs that share a pass each send its blocks to the card, so fewer that keep them are faster.
  setup.cache = fitting(blocks) >= (crowd.apart ? wanted : 1);
  return std::min<std::uint64_t>(fitting(setup.cache ? blocks : 0), wanted);
}

}  // namespace

std::vector<std::unique_ptr<algorithms::Device>> admit(const algorithms::Device& device, const Crowd& crowd) {
  DeviceSetup whole = setup_of(device);
  whole.reducer = nullptr;
  std::vector<DeviceSetup> setups(crowd.apart ? whole.cards.size() : 1, whole);
  const std::size_t wanted = (crowd.jobs + setups.size() - 1) / setups.size();
  std::vector<std::size_t> places;
  for (std::size_t i = 0; i < setups.size(); ++i) {
    if (crowd.apart) setups[i].cards = {whole.cards[i]};
    places.push_back(make_room_for(setups[i], crowd, wanted));
  }
  std::vector<std::unique_ptr<algorithms::Device>> devices;
  for (std::size_t round = 0; round < wanted; ++round) {
    for (std::size_t i = 0; i < setups.size() && devices.size() < crowd.jobs; ++i) {
      if (round < places[i]) devices.push_back(make_device(setups[i]));
    }
  }
  if (devices.empty()) devices.push_back(make_device(setups.front()));
  return devices;
}

}  // namespace mixtide::gpu
