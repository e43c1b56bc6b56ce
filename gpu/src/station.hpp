#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include <mixtide/engine/block.hpp>
#include <mixtide/gpu/program.hpp>

#include "arena.hpp"
#include "card.hpp"

namespace mixtide::gpu {

/// What one pass computes.
struct Task {
  std::unique_ptr<Program> program;
  algorithms::RowSink sink = {};  ///< Empty if there are no results by row.
  std::size_t posteriors = 0;
};

/// A block's rows and weights in pinned memory, and the event that tells when that memory is free again.
struct Upload {
  const std::byte* rows = nullptr;
  const std::byte* weights = nullptr;
  Event* done = nullptr;
};

/// One job on one card: its arena, and the queue that gathers blocks into batches.
///
/// The card's blocks are numbered from 0 by their `position`. The last ones have a fixed place in the cache,
/// because the host's cache keeps the first. The others fill a staging buffer in the order of their arrival.
/// Uploads have a stream of their own, so they overlap the batches before them.
class Station {
 public:
  /// The position of a block from another rank's range. It is never cached.
  static constexpr std::uint64_t visitor = UINT64_MAX;

  /// Allocates the arena. The card and the plan outlive it.
  Station(Card& card, const ArenaPlan& plan, std::uint64_t blocks);
  Station(const Station&) = delete;
  Station& operator=(const Station&) = delete;
  ~Station() { settle(); }

  /// Starts a pass. `parameters` is a pinned copy of the program's, kept until the card has settled or
  /// finished.
  void begin(const Task& task, const std::byte* parameters);
  /// Thread-safe.
  bool holds(std::uint64_t position) const;
  /// Thread-safe. `upload` is empty for a block that the card holds. Waits while all flights are under way.
  void add(std::uint64_t position, const engine::Block& block, const Upload& upload);
  /// Launches the batches that are not full.
  void flush();
  /// Waits for all batches and hands over their results.
  void finish();
  /// Waits until the card no longer uses the task's or the host's memory.
  void settle() noexcept;

  Card& card() const { return card_; }
  Stream& stream() const { return *compute_; }
  std::int64_t* accumulator() const { return static_cast<std::int64_t*>(buffers_.accumulator); }

 private:
  struct Piece {
    std::uint64_t position = 0;
    std::uint64_t first_row = 0;
    std::size_t rows = 0;
  };
  /// Where a block lies on the card, with those that follow it.
  struct Slot {
    std::byte* weights = nullptr;
    std::byte* rows = nullptr;
  };
  struct Flight {
    Slot staging;
    std::byte* results = nullptr;  ///< Pinned.
    std::unique_ptr<Event> done;
    std::vector<Piece> pieces;
  };

  template <class Work>
  void guarded(Work work);
  bool has_place(std::uint64_t position) const { return position >= first_cached_ && position != visitor; }
  void stage(const Piece& piece, const Upload& upload);
  void cache(const Piece& piece, const Upload& upload);
  Slot slot_after(const Slot& first, std::uint64_t blocks) const;
  Slot cached_slot(std::uint64_t position) const { return slot_after(cache_, position - first_cached_); }
  void send(const Slot& target, const Piece& piece, const Upload& upload);
  bool is_short(const Piece& piece) const { return piece.rows * row_bytes_ < plan_.block_bytes; }
  void launch_staged();
  void launch_cached(std::vector<Piece>& pieces);
  void launch(Flight& flight, const Slot& first);
  Flight& free_flight();
  void land(Flight& flight);

  Card& card_;
  const ArenaPlan& plan_;
  std::uint64_t first_cached_;
  Memory arena_;
  Memory pinned_results_;
  std::unique_ptr<Stream> copy_;
  std::unique_ptr<Stream> compute_;
  std::unique_ptr<Event> uploaded_;
  Buffers buffers_;
  std::byte* results_ = nullptr;
  Slot cache_;
  std::vector<std::atomic<bool>> held_;

  std::mutex mutex_;
  const Task* task_ = nullptr;
  engine::ElementType type_ = engine::ElementType::float32;
  std::size_t row_bytes_ = 0;
  std::array<Flight, flights> flights_;
  std::size_t latest_ = 0;
  Flight* filling_ = nullptr;
  std::map<std::uint64_t, std::vector<Piece>> gathering_;  ///< Cached blocks, by the batch that they lie in.
  std::exception_ptr failure_;
};

}  // namespace mixtide::gpu
