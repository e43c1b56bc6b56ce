#pragma once

#include <cstddef>
#include <cstdint>

#include <mixtide/engine/budget.hpp>
#include <mixtide/gpu/program.hpp>

#include "card.hpp"

namespace mixtide::gpu {

/// Batches under way on a card: one computes, one waits, and one is being filled.
inline constexpr std::size_t flights = 3;

/// The assignments, scores and posteriors of one row.
std::size_t result_bytes_per_row(std::size_t posteriors);

/// Of one block; 0 if rows have no weights.
std::size_t weight_bytes(const algorithms::Workload& workload);

/// The blocks per batch when memory is no object. `cap` is Options::batch_blocks.
std::size_t largest_batch(const Target& target, std::size_t cap);

/// The parts of a job's one allocation on a card, in their order, each a multiple of buffer_alignment. Only
/// the cache depends on the number of rows.
struct ArenaPlan {
  std::size_t block_bytes = 0;
  std::size_t weight_bytes =
      0;  ///< Of a block. Staging and cache hold all their weights, then all their rows.
  std::size_t batch_blocks = 1;
  std::uint64_t cached_blocks = 0;

  Footprint program;
  std::size_t results = 0;  ///< Of one batch.
  std::size_t staging = 0;  ///< For each flight.
  std::size_t cache = 0;
  engine::Budget::Plan reservation;

  engine::Needs needs() const;
  std::uint64_t bytes() const;
};

/// What plan_arena() reserves if it gets all that it asks for.
std::uint64_t arena_bytes(const Target& target, std::size_t row_bytes, std::size_t batch_blocks,
                          std::uint64_t cached_blocks);

/// Reserves the largest batches that fit, and then room for up to `blocks_to_cache`. Throws Error if batches
/// of one block do not fit.
ArenaPlan plan_arena(Card& card, const Target& target, std::size_t row_bytes, std::size_t batch_blocks,
                     std::uint64_t blocks_to_cache);

}  // namespace mixtide::gpu
