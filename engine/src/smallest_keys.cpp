#include <mixtide/engine/smallest_keys.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace mixtide::engine {
namespace {

/// The bits of the key that is `count`-th smallest over all ranks, found a byte at a time from histograms, so
/// that the traffic does not grow with the number of ranks. Doubles that are not negative sort as their bits
/// do.
std::uint64_t nth_key_bits(Communicator& ranks, const std::vector<SmallestKeys::Entry>& entries,
                           std::int64_t count) {
  std::uint64_t prefix = 0;
  for (int shift = 56; shift >= 0; shift -= 8) {
    std::array<std::int64_t, 256> histogram{};
    for (const auto& entry : entries) {
      const std::uint64_t leading = std::bit_cast<std::uint64_t>(entry.key) >> shift;
      if (leading >> 8 == prefix) ++histogram[leading & 0xff];
    }
    ranks.sum(histogram);
    std::size_t byte = 0;
    while (byte < 255 && histogram[byte] < count) count -= histogram[byte++];
    prefix = prefix << 8 | byte;
  }
  return prefix;
}

}  // namespace

void SmallestKeys::offer(const Entry& entry) {
  const std::lock_guard lock(mutex_);
  entries_.push_back({std::fabs(entry.key), entry.row, entry.value});  // The bits of -0.0 would sort last.
  if (entries_.size() >= 2 * count_) trim();
}

void SmallestKeys::trim() {
  if (entries_.size() <= count_) return;
  const auto end = entries_.begin() + static_cast<std::ptrdiff_t>(count_);
  std::nth_element(entries_.begin(), end, entries_.end());
  bound_.store(end->key, std::memory_order_relaxed);
  entries_.resize(count_);
}

std::vector<SmallestKeys::Entry> SmallestKeys::allreduce(Communicator& ranks) {
  trim();
  if (ranks.size() > 1) {
    const std::uint64_t last = nth_key_bits(ranks, entries_, static_cast<std::int64_t>(count_));
    std::erase_if(entries_,
                  [&](const Entry& entry) { return std::bit_cast<std::uint64_t>(entry.key) > last; });
    const auto parts = ranks.gather(entries_);
    entries_.clear();
    for (const auto& part : parts) entries_.insert(entries_.end(), part.begin(), part.end());
    trim();
  }
  std::sort(entries_.begin(), entries_.end());
  return std::move(entries_);
}

}  // namespace mixtide::engine
