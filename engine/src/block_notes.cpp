#include <mixtide/engine/block_notes.hpp>

#include <algorithm>
#include <utility>

#include <mixtide/error.hpp>

#include "block_cache.hpp"

namespace mixtide::engine {

BlockNotes::BlockNotes(Budget& budget, std::uint64_t blocks, std::unique_ptr<Spill> spill)
    : budget_(budget), spill_(std::move(spill)), places_(spill_ ? blocks : 0) {}

void BlockNotes::make_room(std::uint64_t blocks, std::uint64_t largest) {
  const std::uint64_t most = blocks * Pages::footprint(largest);
  const std::uint64_t least =
      blocks * Pages::footprint(offered_ > 0 ? offered_bytes_ / offered_ : largest / 2);
  if (least > asked_) {
    asked_ = std::min(least + least / 8, most);
    reservation_ = {};
    // Recording shrinks the other caches, and what they give up is then free to be lent.
    budget_.record("notes on blocks", std::min(asked_, budget_.available()));
    reservation_ = budget_.lend("notes on blocks", most, [this](std::uint64_t bytes) { limit(bytes); });
    limit(reservation_.bytes());
  }
  const std::lock_guard lock(mutex_);
  tally_ = {.cramped = room_ < asked_};
}

void BlockNotes::limit(std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  room_ = bytes;
  while (used_ > room_ && !held_.empty()) {
    used_ -= Pages::footprint(held_.begin()->second.bytes);
    held_.erase(held_.begin());
  }
}

void BlockNotes::clear() {
  const std::lock_guard lock(mutex_);
  held_.clear();
  std::ranges::fill(places_, Place());
  used_ = spill_end_ = offered_ = offered_bytes_ = 0;
}

bool BlockNotes::try_spill(const std::function<void()>& use) {
  try {
    use();
    return true;
  } catch (const Error& error) {
    const std::lock_guard lock(mutex_);
    if (trouble_.empty()) trouble_ = error.what();
    return false;
  }
}

void BlockNotes::keep(std::uint64_t block, std::span<const std::byte> note) {
  std::unique_lock lock(mutex_);
  ++offered_;
  offered_bytes_ += note.size();
  if (const std::uint64_t cost = Pages::footprint(note.size()); used_ + cost <= room_) {
    const auto pages = std::make_shared<Pages>(note.size());
    std::ranges::copy(note, pages->data());
    if (held_.emplace(block, Held{pages, note.size()}).second) used_ += cost;
    ++tally_.in_memory;
    return;
  }
  bool spilled = false;
  if (spill_ && trouble_.empty()) {
    const Place place{std::exchange(spill_end_, spill_end_ + note.size()), note.size()};
    lock.unlock();
    spilled = try_spill([&] { spill_->write(place.offset, note); });
    lock.lock();
    if (spilled) places_[block] = place;
  }
  ++(spilled ? tally_.spilled : tally_.dropped);
}

bool BlockNotes::fetch(std::uint64_t block, const std::function<std::byte*(std::size_t)>& place) {
  std::unique_lock lock(mutex_);
  if (const auto found = held_.find(block); found != held_.end()) {
    const Held held = found->second;
    lock.unlock();
    std::copy_n(held.pages->data(), held.bytes, place(held.bytes));
    return true;
  }
  const Place stored = spill_ ? places_[block] : Place();
  lock.unlock();
  return stored.bytes > 0 && try_spill([&] {
           spill_->read(stored.offset, {place(stored.bytes), stored.bytes});
         });
}

BlockNotes::Tally BlockNotes::tally() const {
  const std::lock_guard lock(mutex_);
  return tally_;
}

std::string BlockNotes::trouble() const {
  const std::lock_guard lock(mutex_);
  return trouble_;
}

}  // namespace mixtide::engine
