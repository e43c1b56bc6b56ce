#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include <mixtide/engine/permutation.hpp>
#include <mixtide/engine/source.hpp>

/// Reads data side by side with permutations of itself. What is permuted is an **item**: a row, or a sample
/// where all have one length. The item that a permutation brings to another's place is its **donor**.
namespace mixtide::engine {

/// How the items are cut up. It follows from the shape of the data alone.
struct Dealing {
  /// With `whole_items`, no piece cuts an item. The permutations are the same either way.
  Dealing(std::uint64_t item_count, std::uint64_t rows_each, std::size_t columns, bool whole_items);

  std::uint64_t tasks() const { return (items + task - 1) / task; }
  /// The most rows in a piece.
  std::uint64_t piece_rows() const { return block * stretch; }

  std::uint64_t items;
  std::uint64_t length;  ///< Rows in an item.
  /// Whether the data is small, and so has packets too short to be worth a read each.
  bool fine;
  std::uint64_t packet;   ///< Items that a Permutation keeps together.
  std::uint64_t block;    ///< Items in a piece, whose donors are shuffled once more.
  std::uint64_t task;     ///< Items in a task.
  std::uint64_t stretch;  ///< Rows of each item in a piece; all of them unless `block` is 1.
};

/// One permutation of the items.
struct Deal {
  Deal(const Dealing& dealing, Random random)
      : packets(dealing.items, dealing.packet, random.stream(0)), blocks(random.stream(1)) {}

  Permutation packets;
  Random blocks;
};

/// Consecutive rows, and their donors' rows under each deal.
struct Piece {
  Range items;
  Range rows;
  std::size_t row_bytes = 0;
  ElementType type = ElementType::float64;
  const std::byte* values = nullptr;
  std::vector<std::vector<const std::byte*>> donors = {};  ///< Deals x rows.
};

/// Checks the rows as read_checked() does. They are numbered through the whole source.
void read_rows_checked(const Source& source, Reader& reader, Range rows, std::span<std::byte> out);

/// For one thread at a time.
class PermutedReader {
 public:
  struct Origin {
    const Source& source;
    const std::byte* copy = nullptr;  ///< Null, or all rows of the source, already checked.
    /// Whether each deal has a Reader of its own, so that none drops what another has decoded.
    bool readers_apart = false;
  };

  /// What it holds besides the Readers.
  static std::uint64_t bytes(const Dealing& dealing, std::size_t row_bytes, std::size_t deals);

  /// The arguments outlive it.
  PermutedReader(const Origin& origin, const Dealing& dealing, std::span<const Deal> deals);

  /// Visits the pieces of a task in order.
  void read(std::uint64_t task, const std::function<void(const Piece&)>& visit);

 private:
  /// Stream 0 is the data in its own order. Gives the place of the rows, which is `offset` in that stream's
  /// buffer unless there is a copy.
  const std::byte* fetch(std::size_t stream, Range rows, std::size_t offset);
  void fetch_donors(std::size_t deal, Range within);

  Origin origin_;
  const Dealing& dealing_;
  std::span<const Deal> deals_;
  std::vector<std::unique_ptr<Reader>> readers_;
  std::vector<Bytes> buffers_;
  std::vector<std::uint32_t> places_;
  Piece piece_;
};

}  // namespace mixtide::engine
