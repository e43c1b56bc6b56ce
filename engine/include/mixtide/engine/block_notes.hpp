#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include <mixtide/engine/budget.hpp>

namespace mixtide::engine {

class Pages;

/// Room on a disk. Thread-safe; both throw Error.
class Spill {
 public:
  virtual ~Spill() = default;
  virtual void write(std::uint64_t offset, std::span<const std::byte> bytes) = 0;
  virtual void read(std::uint64_t offset, std::span<std::byte> bytes) = 0;
};

/// Keeps what a rank has worked out about its blocks and could work out again: in the budget, else on a disk,
/// else not at all. Thread-safe.
class BlockNotes {
 public:
  /// For the places of notes in a Spill.
  static Need spill_need(std::uint64_t blocks) { return {"index of --scratch", blocks * sizeof(Place)}; }

  /// `spill` may be null. The budget outlives this.
  BlockNotes(Budget& budget, std::uint64_t blocks, std::unique_ptr<Spill> spill);

  /// Before each pass. Borrows what is free for notes of up to `largest` bytes on so many blocks. From other
  /// caches it takes only as much as the notes so far suggest.
  void make_room(std::uint64_t blocks, std::uint64_t largest);
  /// Between passes.
  void clear();

  void keep(std::uint64_t block, std::span<const std::byte> note);
  /// Copies the note to where `place(bytes)` says. Returns false if there is none.
  bool fetch(std::uint64_t block, const std::function<std::byte*(std::size_t)>& place);

  /// Notes that were offered since make_room().
  struct Tally {
    std::uint64_t in_memory = 0;
    std::uint64_t spilled = 0;
    std::uint64_t dropped = 0;
    bool cramped = false;  ///< Whether make_room() got less than they seemed to need.
  };
  Tally tally() const;
  /// Why the disk is no longer used, such as being full; empty while it is.
  std::string trouble() const;

 private:
  struct Held {
    std::shared_ptr<Pages> pages;
    std::size_t bytes = 0;
  };
  struct Place {
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;  ///< 0 for none.
  };

  void limit(std::uint64_t bytes);
  bool try_spill(const std::function<void()>& use);

  Budget& budget_;
  std::unique_ptr<Spill> spill_;
  std::uint64_t asked_ = 0;

  mutable std::mutex mutex_;
  std::uint64_t room_ = 0;
  std::uint64_t used_ = 0;
  std::map<std::uint64_t, Held> held_;
  std::vector<Place> places_;
  std::uint64_t spill_end_ = 0;
  std::string trouble_;
  Tally tally_;
  std::uint64_t offered_ = 0;
  std::uint64_t offered_bytes_ = 0;
  Budget::Reservation reservation_;  ///< Last, so that the budget forgets this before the rest is destroyed.
};

}  // namespace mixtide::engine
