#include <mixtide/engine/permutation.hpp>

#include <algorithm>
#include <numeric>

namespace mixtide::engine {
namespace {

/// Takes one packet from each stretch in turn, and shuffles within stretches before and within turns after.
std::vector<std::uint32_t> dealt_packets(std::vector<std::uint32_t> packets, Random random) {
  std::size_t width = 1;
  while (width * width < packets.size()) ++width;
  for (std::size_t first = 0; first < packets.size(); first += width) {
    shuffle(std::span(packets).subspan(first, std::min(width, packets.size() - first)),
            random.stream(0).stream(first));
  }
  std::vector<std::uint32_t> dealt;
  dealt.reserve(packets.size());
  for (std::size_t turn = 0; turn < width; ++turn) {
    const std::size_t before = dealt.size();
    for (std::size_t i = turn; i < packets.size(); i += width) dealt.push_back(packets[i]);
    shuffle(std::span(dealt).subspan(before), random.stream(1).stream(turn));
  }
  return dealt;
}

}  // namespace

void shuffle(std::span<std::uint32_t> values, Random random) {
  for (std::size_t left = values.size(); left > 1; --left)
    std::swap(values[left - 1], values[random.below(left, left)]);
}

Permutation::Permutation(std::uint64_t size, std::uint64_t packet, Random random)
    : size_(size), packet_(packet), packets_(size / packet) {
  std::iota(packets_.begin(), packets_.end(), 0);
  if (packet == 1) {
    shuffle(packets_, random);
  } else {
    packets_ = dealt_packets(std::move(packets_), random.stream(0));
    rotation_ = random.below(size, 0);
  }
}

Range Permutation::run_at(std::uint64_t place, std::uint64_t most) const {
  const std::uint64_t index = place / packet_;
  const std::uint64_t into = place % packet_;
  // What is left over after the last whole packet is moved by the rotation alone.
  const std::uint64_t start = (index < packets_.size() ? packets_[index] : index) * packet_;
  const std::uint64_t first = (start + into + rotation_) % size_;
  return {first, first + std::min({most, packet_ - into, size_ - place, size_ - first})};
}

}  // namespace mixtide::engine
