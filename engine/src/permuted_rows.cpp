#include <mixtide/engine/permuted_rows.hpp>

#include <algorithm>
#include <numeric>

#include <mixtide/engine/checked_read.hpp>

namespace mixtide::engine {

// Permutations, and so results, depend on all the numbers here.
Dealing::Dealing(std::uint64_t item_count, std::uint64_t rows_each, std::size_t columns, bool whole_items)
    : items(item_count), length(rows_each) {
  constexpr std::uint64_t fewest_packets = 256;
  constexpr std::uint64_t most_packets = 1 << 16;
  constexpr std::uint64_t piece_values = 1 << 20;
  const std::uint64_t values = items * length * columns;
  fine = values <= 1 << 24;
  const std::uint64_t packets = fine ? most_packets : std::clamp(values >> 26, fewest_packets, most_packets);
  packet = std::max<std::uint64_t>(items / packets, 1);
  block =
      std::clamp<std::uint64_t>(piece_values / (length * columns), 1, std::min<std::uint64_t>(items, 4096));
  // Single items are not shuffled again, so smaller blocks only make more tasks for the threads.
  if (packet == 1 && !whole_items) block = std::min(block, std::max(items / 64, 255 / length) + 1);
  if (block > packet) block -= block % packet;
  task = std::max(block, packet);
  stretch = whole_items || block > 1 ? length : std::min(length, piece_values / columns);
}

void read_rows_checked(const Source& source, Reader& reader, Range rows, std::span<std::byte> out) {
  const Catalog& catalog = source.catalog();
  while (rows.size() > 0) {
    const std::size_t entry = catalog.entry_of_row(rows.first);
    const Range held = catalog.entry_rows(entry);
    const Range part{rows.first - held.first, std::min(rows.end, held.end) - held.first};
    read_checked(source, reader, entry, part, out.first(part.size() * catalog.row_bytes()));
    out = out.subspan(part.size() * catalog.row_bytes());
    rows.first += part.size();
  }
}

std::uint64_t PermutedReader::bytes(const Dealing& dealing, std::size_t row_bytes, std::size_t deals) {
  return dealing.piece_rows() * ((deals + 1) * row_bytes + deals * sizeof(std::byte*)) +
         dealing.block * sizeof(std::uint32_t);
}

PermutedReader::PermutedReader(const Origin& origin, const Dealing& dealing, std::span<const Deal> deals)
    : origin_(origin), dealing_(dealing), deals_(deals) {
  const Catalog& catalog = origin.source.catalog();
  piece_.row_bytes = catalog.row_bytes();
  piece_.type = catalog.type();
  for (std::size_t deal = 0; deal < deals.size(); ++deal) piece_.donors.emplace_back(dealing.piece_rows());
  for (std::size_t stream = 0; origin.copy == nullptr && stream <= deals.size(); ++stream) {
    if (stream == 0 || origin.readers_apart) readers_.push_back(origin.source.open());
    buffers_.emplace_back(dealing.piece_rows() * catalog.row_bytes());
  }
}

void PermutedReader::read(std::uint64_t task, const std::function<void(const Piece&)>& visit) {
  const std::uint64_t length = dealing_.length;
  const std::uint64_t end = std::min((task + 1) * dealing_.task, dealing_.items);
  for (std::uint64_t first = task * dealing_.task; first < end; first += dealing_.block) {
    piece_.items = {first, std::min(first + dealing_.block, end)};
    for (std::uint64_t row = 0; row < length; row += dealing_.stretch) {
      const Range within{row, std::min(row + dealing_.stretch, length)};
      piece_.rows = {first * length + within.first, (piece_.items.end - 1) * length + within.end};
      piece_.values = fetch(0, piece_.rows, 0);
      for (std::size_t deal = 0; deal < deals_.size(); ++deal) fetch_donors(deal, within);
      visit(piece_);
    }
  }
}

const std::byte* PermutedReader::fetch(std::size_t stream, Range rows, std::size_t offset) {
  if (origin_.copy != nullptr) return origin_.copy + rows.first * piece_.row_bytes;
  const auto out =
      std::span(buffers_[stream]).subspan(offset * piece_.row_bytes, rows.size() * piece_.row_bytes);
  read_rows_checked(origin_.source, *readers_[origin_.readers_apart ? stream : 0], rows, out);
  return out.data();
}

void PermutedReader::fetch_donors(std::size_t deal, Range within) {
  const std::uint64_t length = dealing_.length;
  places_.resize(piece_.items.size());
  std::iota(places_.begin(), places_.end(), 0);
  if (dealing_.packet > 1) shuffle(places_, deals_[deal].blocks.stream(piece_.items.first));
  for (std::size_t done = 0; done < places_.size();) {
    const Range run = deals_[deal].packets.run_at(piece_.items.first + done, places_.size() - done);
    const std::byte* next =
        fetch(deal + 1, {run.first * length + within.first, (run.end - 1) * length + within.end},
              done * within.size());
    for (const std::size_t end = done + run.size(); done < end; ++done) {
      for (std::size_t row = 0; row < within.size(); ++row, next += piece_.row_bytes)
        piece_.donors[deal][places_[done] * within.size() + row] = next;
    }
  }
}

}  // namespace mixtide::engine
