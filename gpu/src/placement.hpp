#pragma once

#include <string>
#include <vector>

#include <mixtide/gpu/driver.hpp>

namespace mixtide::gpu {

/// The cards that a scheduler's grant names: by UUID, or by a name that ends in nvidia-smi's number, such as
/// "1" or "gpu1". If no more are seen than granted, the scheduler has hidden the rest already. Throws Error
/// for a name that fits no card.
std::vector<CardInfo> granted_cards(std::vector<CardInfo> seen, const std::string& grant);

/// For each rank, the UUIDs of some cards.
using CardsByRank = std::vector<std::vector<std::string>>;

/// Gives each rank at least one of the cards that it sees, and each card to at least one rank. Ranks share a
/// card only where there are too few.
CardsByRank divide_cards(const CardsByRank& seen);

}  // namespace mixtide::gpu
