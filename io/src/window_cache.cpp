#include "window_cache.hpp"

#include <algorithm>

namespace mixtide::io {

std::span<const std::byte> DecodedWindow::fill(Decoder& decoder, Window window) {
  const std::uint64_t parts = decoder.parts(window);
  std::unique_lock lock(mutex_);
  values_.resize(window.samples.size() * window.rows.size() * decoder.header().row_bytes());
  while (true) {
    part_ended_.wait(lock, [&] { return finished_ == parts || begun_ < parts || !failed_.empty(); });
    if (finished_ == parts) return values_;
    window.part = failed_.empty() ? begun_++ : failed_.back();
    std::erase(failed_, window.part);
    lock.unlock();
    try {
      decoder.decode(window, values_);
    } catch (...) {
      lock.lock();
      failed_.push_back(window.part);
      part_ended_.notify_all();
      throw;
    }
    lock.lock();
    if (++finished_ == parts) part_ended_.notify_all();
  }
}

Band::Visit::Visit(Band& band, std::size_t array, engine::Range window, std::uint64_t rows) : band_(band) {
  std::unique_lock lock(band.mutex_);
  const auto turn = band.waiting_.insert(band.waiting_.end(), this);
  while (!band.window_ || band.array_ != array || band.rows_ != window) {
    const Clock::time_point due = band.last_used_ + band.patience(array, window.first);
    if (band.waiting_.front() != this || band.visitors_ > 0) {
      band.changed_.wait(lock);
    } else if (Clock::now() < due) {
      band.changed_.wait_until(lock, due);
    } else {
      band.window_ = std::make_unique<DecodedWindow>();
      band.array_ = array;
      band.rows_ = window;
      band.rows_read_ = 0;
      band.moved_ = Clock::now();
    }
  }
  band.waiting_.erase(turn);
  band.rows_read_ += rows;
  ++band.visitors_;
  band.changed_.notify_all();
}

Band::Visit::~Visit() {
  const std::lock_guard lock(band_.mutex_);
  const bool first = band_.last_used_ <= band_.moved_;
  band_.last_used_ = Clock::now();
  if (first) band_.decoding_ = band_.last_used_ - band_.moved_;
  if (--band_.visitors_ == 0) band_.changed_.notify_all();
}

/// Rows that are still unread may belong to a reader that is about to come, or to another rank. Waiting in
/// vain costs no more than decoding the window again would.
Band::Clock::duration Band::patience(std::size_t array, std::uint64_t first_row) const {
  if (!window_ || rows_read_ >= rows_.size()) return {};
  return array == array_ && first_row == rows_.end ? decoding_ / 2 : decoding_;
}

void Band::set_capacity(std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  capacity_ = bytes;
  if (visitors_ == 0) window_.reset();
}

std::shared_ptr<DecodedWindow> WindowCache::window(std::size_t array, std::uint64_t first_row) {
  const std::lock_guard lock(mutex_);
  std::erase_if(windows_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<DecodedWindow>& known = windows_[{array, first_row}];
  std::shared_ptr<DecodedWindow> window = known.lock();
  if (!window) known = window = std::make_shared<DecodedWindow>();
  return window;
}

}  // namespace mixtide::io
