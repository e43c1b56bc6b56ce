#include <mixtide/engine/block.hpp>

#include <algorithm>
#include <bit>

namespace mixtide::engine {

std::size_t default_block_rows(std::size_t columns) {
  constexpr std::size_t values = std::size_t{1} << 19;  // 4 MiB of float64.
  return std::clamp<std::size_t>(std::bit_floor(values / std::max<std::size_t>(columns, 1)), 256, 4096);
}

BlockLayout::BlockLayout(const Catalog& catalog, Cut cut, std::size_t block_rows)
    : catalog_(catalog), cut_(cut), block_rows_(block_rows) {
  if (cut == Cut::across_samples) {
    blocks_ = pieces(catalog.rows());
    return;
  }
  entry_first_block_.reserve(catalog.entries());
  for (std::size_t entry = 0; entry < catalog.entries(); ++entry) {
    entry_first_block_.push_back(blocks_);
    blocks_ += catalog.entry_samples(entry).size() * pieces(catalog.sample_length(entry));
  }
}

Range BlockLayout::rows_of(std::uint64_t block) const {
  Range whole{0, catalog_.rows()};
  if (cut_ == Cut::within_samples) {
    const auto next = std::ranges::upper_bound(entry_first_block_, block);
    const auto entry = static_cast<std::size_t>(next - entry_first_block_.begin()) - 1;
    const std::uint64_t per_sample = pieces(catalog_.sample_length(entry));
    block -= entry_first_block_[entry];
    whole = catalog_.sample_rows(catalog_.entry_samples(entry).first + block / per_sample);
    block %= per_sample;
  }
  const std::uint64_t first = whole.first + block * block_rows_;
  return {first, std::min(first + block_rows_, whole.end)};
}

std::uint64_t BlockLayout::block_of(std::uint64_t row) const {
  if (cut_ == Cut::across_samples) return row / block_rows_;
  const std::size_t entry = catalog_.entry_of_row(row);
  const std::uint64_t length = catalog_.sample_length(entry);
  const std::uint64_t offset = row - catalog_.entry_rows(entry).first;
  return entry_first_block_[entry] + offset / length * pieces(length) + offset % length / block_rows_;
}

std::uint64_t BlockLayout::first_block_from(std::uint64_t row) const {
  if (row >= catalog_.rows()) return blocks_;
  if (cut_ == Cut::across_samples) return pieces(row);
  const Range sample = catalog_.sample_rows(catalog_.sample_of_row(row));
  return row == sample.first ? block_of(row) : block_of(sample.end - 1) + 1;
}

Range BlockLayout::blocks_starting_in(Range rows) const {
  return {first_block_from(rows.first), first_block_from(rows.end)};
}

Range BlockLayout::share(int rank, int ranks) const {
  const auto boundary = [&](int index) {
    return catalog_.rows() * static_cast<std::uint64_t>(index) / static_cast<std::uint64_t>(ranks);
  };
  return blocks_starting_in({boundary(rank), boundary(rank + 1)});
}

void BlockSet::insert(Range blocks) {
  if (blocks.size() == 0) return;
  const auto first = std::ranges::lower_bound(ranges_, blocks.first, {}, &Range::end);
  const auto end = std::ranges::upper_bound(ranges_, blocks.end, {}, &Range::first);
  if (first != end) blocks = {std::min(blocks.first, first->first), std::max(blocks.end, (end - 1)->end)};
  ranges_.insert(ranges_.erase(first, end), blocks);
}

Range BlockSet::first_gap(Range blocks) const {
  auto next = std::ranges::upper_bound(ranges_, blocks.first, {}, &Range::end);
  if (next != ranges_.end() && next->contains(blocks.first))
    blocks.first = std::min((next++)->end, blocks.end);
  if (next != ranges_.end()) blocks.end = std::min(blocks.end, next->first);
  return blocks;
}

}  // namespace mixtide::engine
