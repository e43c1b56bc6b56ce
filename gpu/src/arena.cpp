#include "arena.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace mixtide::gpu {
namespace {

std::size_t aligned(std::size_t bytes) {
  return (bytes + buffer_alignment - 1) / buffer_alignment * buffer_alignment;
}

std::size_t result_bytes_per_block(const Target& target) {
  return target.workload.block_rows * result_bytes_per_row(target.workload.posteriors);
}

void size_batches(ArenaPlan& plan, const Target& target) {
  plan.program = footprint(target, plan.batch_blocks);
  plan.results = aligned(plan.batch_blocks * result_bytes_per_block(target));
  plan.staging = aligned(plan.batch_blocks * (plan.block_bytes + plan.weight_bytes));
}

}  // namespace

std::size_t result_bytes_per_row(std::size_t posteriors) {
  return sizeof(double) + sizeof(std::int32_t) + posteriors * (sizeof(float) + sizeof(std::int32_t));
}

std::size_t weight_bytes(const algorithms::Workload& workload) {
  return workload.weighted ? workload.block_rows * sizeof(double) : 0;
}

std::size_t largest_batch(const Target& target, std::size_t cap) {
  // Each flight's results also take pinned host memory.
  constexpr std::size_t most_result_bytes = std::size_t{8} << 20;
  const std::size_t wanted = cap > 0 ? cap : preferred_batch_blocks(target);
  return std::max<std::size_t>(std::min(wanted, most_result_bytes / result_bytes_per_block(target)), 1);
}

engine::Needs ArenaPlan::needs() const {
  return {{"model", program.parameters},
          {"sums", program.accumulator},
          {"working memory", program.scratch},
          {"results by row", results},
          {fmt::format("batches in transit ({} of {} blocks)", flights, batch_blocks), flights * staging},
          {fmt::format("block cache ({} blocks)", cached_blocks), cache}};
}

std::uint64_t ArenaPlan::bytes() const {
  return program.parameters + program.accumulator + program.scratch + results + flights * staging + cache;
}

std::uint64_t arena_bytes(const Target& target, std::size_t row_bytes, std::size_t batch_blocks,
                          std::uint64_t cached_blocks) {
  ArenaPlan plan{target.workload.block_rows * row_bytes, weight_bytes(target.workload), batch_blocks};
  size_batches(plan, target);
  return plan.bytes() + aligned(cached_blocks * (plan.block_bytes + plan.weight_bytes));
}

ArenaPlan plan_arena(Card& card, const Target& target, std::size_t row_bytes, std::size_t batch_blocks,
                     std::uint64_t blocks_to_cache) {
  ArenaPlan plan{.block_bytes = target.workload.block_rows * row_bytes,
                 .weight_bytes = weight_bytes(target.workload)};
  const std::size_t both = plan.block_bytes + plan.weight_bytes;
  plan.reservation = card.reserve([&](std::uint64_t available) {
    // Other programs may have taken memory since the budget was set.
    const std::uint64_t room = std::min(available, card.usable_bytes());
    for (plan.batch_blocks = batch_blocks;; plan.batch_blocks /= 2) {
      size_batches(plan, target);
      if (plan.batch_blocks == 1 || plan.bytes() <= room) break;
    }
    const std::uint64_t left = (room - std::min(room, plan.bytes())) / buffer_alignment * buffer_alignment;
    plan.cached_blocks = std::min(blocks_to_cache, left / both);
    plan.cache = aligned(plan.cached_blocks * both);
    return plan.needs();
  });
  return plan;
}

}  // namespace mixtide::gpu
