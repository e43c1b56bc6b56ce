#include "tile.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include <mixtide/engine/stall.hpp>

namespace mixtide::io {
namespace {

constexpr std::size_t bookkeeping_per_row = 2 * sizeof(std::uint64_t) + sizeof(std::uint32_t);
constexpr std::size_t plain_tile_bytes = 1 << 20;

/// A tile of t bytes gives each bucket t^2 / total. Tiles grow with the root of the total to keep that a
/// write worth making.
std::uint64_t rows_in_a_tile(const engine::View& view, bool shuffles) {
  constexpr double least_shuffled_bytes = 16 << 20;
  constexpr double least_write_bytes = 32 << 10;
  const std::uint64_t rows = view.base().catalog().rows();
  const auto row_bytes = static_cast<double>(view.catalog().row_bytes() + bookkeeping_per_row);
  const double grown =
      std::sqrt(static_cast<double>(rows) * row_bytes * std::max(least_write_bytes, row_bytes));
  const double bytes = shuffles ? std::max(least_shuffled_bytes, grown) : plain_tile_bytes;
  return std::min(static_cast<std::uint64_t>(bytes / row_bytes) + 1, rows);
}

/// Fisher and Yates.
void shuffle_places(std::span<std::uint32_t> places, engine::Random random) {
  for (std::size_t i = 1; i < places.size(); ++i) std::swap(places[i], places[random.below(i + 1, i)]);
}

}  // namespace

Tiling::Tiling(const SplitSpec& split)
    : spec(split),
      view(*split.parts[0].rows),
      type(*StoredType::named(split.type)),
      row_bytes(view.catalog().columns() * type.bytes),
      rows(rows_in_a_tile(view, split.shuffle.has_value())),
      rows_in_a_write(std::min<std::uint64_t>(rows_in_a_tile(view, false), rows)) {}

engine::Range Tiling::bucket(std::size_t part, std::uint64_t index) const {
  const auto start = [total = part_rows(part), count = buckets(part)](std::uint64_t number) {
    return number * (total / count) + std::min(number, total % count);
  };
  return {start(index), start(index + 1)};
}

std::uint64_t Tiling::bytes() const {
  return rows * (view.catalog().row_bytes() + bookkeeping_per_row) +
         rows_in_a_write * (row_bytes + sizeof(std::uint64_t));
}

Tile::Tile(const Tiling& tiling)
    : tiling_(tiling),
      picker_(tiling.view.base(), tiling.view.base_columns()),
      values_(tiling.rows * tiling.view.catalog().row_bytes()),
      values_out_(tiling.rows_in_a_write * tiling.row_bytes),
      numbers_out_(tiling.rows_in_a_write) {
  numbers_.reserve(tiling.rows);
  numbers_by_part_.reserve(tiling.rows);
  places_.reserve(tiling.rows);
}

void Tile::hold(std::uint64_t rows) {
  numbers_.resize(rows);
  places_.resize(rows);
}

std::array<std::uint64_t, 2> Tile::deal(std::uint64_t tile, std::span<SharedFile* const, 2> files) {
  const SplitSpec& spec = tiling_.spec;
  const engine::Range source_rows = tiling_.tile(tile, tiling_.view.base().catalog().rows());
  const std::array rows{spec.parts[0].rows->rows_within(source_rows),
                        spec.parts[1].rows->rows_within(source_rows)};
  read_source(rows);

  std::array<std::uint64_t, 2> checksums{};
  for (std::size_t part = 0; part < 2; ++part) {
    const std::span places = std::span(places_).subspan(part * rows[0].size(), rows[part].size());
    for (const std::uint32_t place : places) checksums[part] += checksum(place);
    if (spec.shuffle) shuffle_places(places, spec.shuffle->stream(part).stream(tile));
    // The part's row p goes to bucket p % buckets, as its row p / buckets.
    const std::uint64_t buckets = tiling_.buckets(part);
    for (std::uint64_t i = 0; i < std::min<std::uint64_t>(buckets, places.size()); ++i) {
      const std::uint64_t row = rows[part].first + i;
      write(*files[part], tiling_.bucket(part, row % buckets).first + row / buckets, places.subspan(i),
            buckets, !spec.shuffle);
    }
  }
  return checksums;
}

/// Merges the rows of both parts, so that one read serves both.
void Tile::read_source(const std::array<engine::Range, 2>& part_rows) {
  const std::size_t middle = part_rows[0].size();
  const std::size_t total = middle + part_rows[1].size();
  hold(total);
  numbers_by_part_.resize(total);
  for (std::size_t part = 0; part < 2; ++part) {
    const std::span numbers = std::span(numbers_by_part_).subspan(part * middle, part_rows[part].size());
    std::iota(numbers.begin(), numbers.end(), part_rows[part].first);
    tiling_.spec.parts[part].rows->to_base(numbers);
  }
  std::array<std::size_t, 2> next{0, middle};
  for (std::uint32_t place = 0; place < total; ++place) {
    const bool second =
        next[0] == middle || (next[1] < total && numbers_by_part_[next[1]] < numbers_by_part_[next[0]]);
    const std::size_t taken = next[second ? 1 : 0]++;
    numbers_[place] = numbers_by_part_[taken];
    places_[taken] = place;
  }

  const engine::Catalog& catalog = tiling_.view.catalog();
  const std::span values = std::span(values_).first(total * catalog.row_bytes());
  picker_.read(numbers_, values);
  if (const std::optional<std::size_t> index = tiling_.type.restore(catalog.type(), values)) {
    const engine::Source& source = tiling_.view.base();
    const std::uint64_t row = numbers_[*index / catalog.columns()];
    const std::size_t entry = source.catalog().entry_of_row(row);
    throw Error(
        fmt::format("{}: row {}, column {} (counted from 0) is an integer of 2^53 or more, which cannot "
                    "be copied exactly. Leave the column out with --columns.",
                    source.describe(entry), row - source.catalog().entry_rows(entry).first,
                    tiling_.view.base_columns()[*index % catalog.columns()]));
  }
}

void Tile::shuffle(std::size_t part, std::uint64_t bucket, SharedFile& file) {
  const engine::Range rows = tiling_.bucket(part, bucket);
  hold(rows.size());
  const std::array arrays{std::span(values_).first(rows.size() * tiling_.row_bytes),
                          std::as_writable_bytes(std::span(numbers_))};
  file.read(rows.first, rows.size(), arrays);
  std::iota(places_.begin(), places_.end(), 0);
  shuffle_places(places_, tiling_.spec.shuffle->stream(2 + part).stream(bucket));
  write(file, rows.first, places_, 1, true);
}

void Tile::write(SharedFile& file, std::uint64_t first, std::span<const std::uint32_t> places,
                 std::size_t step, bool for_good) {
  const std::size_t row_bytes = tiling_.row_bytes;
  for (std::size_t i = 0; i < places.size();) {
    std::size_t count = 0;
    for (; i < places.size() && count < numbers_out_.size(); i += step, ++count) {
      std::memcpy(&values_out_[count * row_bytes], &values_[places[i] * row_bytes], row_bytes);
      numbers_out_[count] = numbers_[places[i]];
    }
    const std::array arrays{std::as_bytes(std::span(values_out_).first(count * row_bytes)),
                            std::as_bytes(std::span(numbers_out_).first(count))};
    file.write(first, count, arrays);
    if (for_good) file.send_to_disk(count);
    first += count;
  }
}

std::uint64_t Tile::checksum(std::size_t place) const {
  const std::uint64_t hash = XXH3_64bits(&values_[place * tiling_.row_bytes], tiling_.row_bytes);
  return engine::Random(hash).bits(numbers_[place]);
}

std::uint64_t Tile::checksum(const File& file, SplitOffsets offsets, engine::Range rows) {
  const engine::Vigil vigil([&] { return "reading back " + file.path().string(); });
  hold(rows.size());
  file.read(offsets.data + rows.first * tiling_.row_bytes,
            std::span(values_).first(rows.size() * tiling_.row_bytes));
  file.read(offsets.index + rows.first * sizeof(std::uint64_t), std::as_writable_bytes(std::span(numbers_)));
  std::uint64_t sum = 0;
  for (std::size_t place = 0; place < rows.size(); ++place) sum += checksum(place);
  return sum;
}

}  // namespace mixtide::io
