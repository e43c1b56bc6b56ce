#include "placement.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <numeric>
#include <sstream>

#include <mixtide/error.hpp>

namespace mixtide::gpu {

std::vector<CardInfo> granted_cards(std::vector<CardInfo> seen, const std::string& grant) {
  std::istringstream words(grant);
  const std::vector<std::string> names{std::istream_iterator<std::string>(words), {}};
  if (names.empty()) return seen;

  std::ranges::sort(seen, {}, &CardInfo::bus);
  std::vector<CardInfo> granted;
  for (const std::string& name : names) {
    auto card = std::ranges::find(seen, name, &CardInfo::uuid);
    const std::string number = name.substr(name.find_last_not_of("0123456789") + 1);
    if (!name.starts_with("GPU-") || number.size() + 4 == name.size()) {
      for (std::size_t i = 0; i < seen.size(); ++i) {
        if (number == std::to_string(i)) card = seen.begin() + static_cast<std::ptrdiff_t>(i);
      }
    }
    if (card == seen.end() && seen.size() <= names.size()) return seen;
    if (card == seen.end()) {
      throw Error(
          fmt::format("the scheduler granted the GPU '{}', which is none of this host's {}. Set "
                      "CUDA_VISIBLE_DEVICES in the "
                      "job script",
                      name, seen.size()));
    }
    if (std::ranges::count(granted, card->uuid, &CardInfo::uuid) == 0) granted.push_back(*card);
  }
  return granted;
}

CardsByRank divide_cards(const CardsByRank& seen) {
  std::vector<std::size_t> order(seen.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t rank) { return seen[rank].size(); });

  // In the first round every rank takes its least used card; in later ones only a card that has no user.
  CardsByRank taken(seen.size());
  std::map<std::string, std::size_t> users;
  for (bool progress = true; progress;) {
    progress = false;
    for (const std::size_t rank : order) {
      const auto card =
          std::ranges::min_element(seen[rank], {}, [&](const std::string& id) { return users[id]; });
      if (card == seen[rank].end() || (users[*card] > 0 && !taken[rank].empty())) continue;
      ++users[*card];
      taken[rank].push_back(*card);
      progress = true;
    }
  }
  return taken;
}

}  // namespace mixtide::gpu
