#include "cpu/block_lists.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <utility>

#include <mixtide/engine/block_notes.hpp>

namespace mixtide::algorithms::cpu {

std::size_t BlockLists::bytes(const Workload& workload) {
  const std::size_t components = workload.components;
  return 6 * (capacity(components, workload.block_rows) + components + 1) +
         components * chunk_rows(components, workload.columns) * sizeof(float);
}

BlockLists::BlockLists(std::size_t components, std::size_t rows)
    : components_(components), capacity_(capacity(components, rows)), starts_(components) {
  words_.reserve(components + capacity_);
}

void BlockLists::make(const engine::Block& block, const ListRule& rule, AllComponents& anchor) {
  const std::size_t step = chunk_rows(components_, block.columns);
  chosen_.clear();
  chosen_.reserve(capacity_);
  by_row_.reserve(components_ * step);
  for (std::size_t first = 0; first < block.rows; first += step) {
    const engine::Block rows = rows_of(block, first, std::min(step, block.rows - first));
    choose(rows, first, rule, anchor.posteriors(rows, bytes_of(block, first + rows.rows, step)));
  }
  words_.assign(components_ + chosen_.size(), 0);
  for (const std::uint32_t pair : chosen_) ++words_[pair >> 16];
  find_starts();
  for (const std::uint32_t pair : chosen_)
    words_[components_ + starts_[pair >> 16]++] = static_cast<std::uint16_t>(pair);
  find_starts();
}

void BlockLists::choose(const engine::Block& rows, std::size_t first, const ListRule& rule,
                        std::span<const Posterior> posteriors) {
  std::array<std::size_t, max_chunk_rows> counts{};
  for (const Posterior& one : posteriors) ++counts[one.row];
  const auto pair_of = [first](const Posterior& one) {
    return static_cast<std::uint32_t>(std::size_t{one.component} << 16 | (first + one.row));
  };
  // A row takes the posteriors above its floor, and so many of those that equal it.
  std::array<float, max_chunk_rows> floors{};
  std::array<std::size_t, max_chunk_rows> equals{};
  bool all_count = true;
  for (std::size_t row = 0; rows.weights != nullptr && row < rows.rows; ++row) {
    if (rows.weights[row] > 0) continue;
    floors[row] = std::numeric_limits<float>::infinity();
    counts[row] = 0;
    all_count = false;
  }

  std::array<std::size_t, max_chunk_rows> ends{};
  std::size_t crowded = 0;
  for (std::size_t row = 0; row < rows.rows; ++row) {
    ends[row] = crowded;
    if (counts[row] > rule.longest) crowded += counts[row];
  }
  if (all_count && crowded == 0) {
    const std::size_t known = chosen_.size();
    chosen_.resize(known + posteriors.size());
    std::ranges::transform(posteriors, chosen_.data() + known, pair_of);
    return;
  }
  by_row_.resize(crowded);
  for (const Posterior& one : posteriors) {
    if (counts[one.row] > rule.longest) by_row_[ends[one.row]++] = one.share;
  }
  for (std::size_t row = 0; row < rows.rows; ++row) {
    if (counts[row] <= rule.longest) continue;
    float* shares = &by_row_[ends[row] - counts[row]];
    std::nth_element(shares, shares + rule.longest - 1, shares + counts[row], std::greater());
    floors[row] = shares[rule.longest - 1];
    equals[row] = static_cast<std::size_t>(std::count(shares, shares + rule.longest, floors[row]));
  }

  std::uint32_t pairs[256];  // Filled without a branch that depends on the share.
  std::size_t count = 0;
  for (const Posterior& one : posteriors) {
    pairs[count] = pair_of(one);
    count += one.share > floors[one.row] ? 1 : 0;
    if (one.share == floors[one.row] && equals[one.row] > 0) {
      --equals[one.row];
      ++count;
    }
    if (count == std::size(pairs)) chosen_.insert(chosen_.end(), pairs, pairs + std::exchange(count, 0));
  }
  chosen_.insert(chosen_.end(), pairs, pairs + count);
}

void BlockLists::find_starts() {
  std::uint32_t start = 0;
  for (std::size_t k = 0; k < components_; start += words_[k++]) starts_[k] = start;
}

bool BlockLists::fetch(engine::BlockNotes& notes, std::uint64_t block) {
  const bool found = notes.fetch(block, [this](std::size_t size) {
    words_.resize(size / sizeof(std::uint16_t));
    return reinterpret_cast<std::byte*>(words_.data());
  });
  if (found) find_starts();
  return found;
}

void BlockLists::keep(engine::BlockNotes& notes, std::uint64_t block) const {
  notes.keep(block, std::as_bytes(std::span(words_)));
}

}  // namespace mixtide::algorithms::cpu
