#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <list>
#include <map>
#include <mutex>

#include "format.hpp"

namespace mixtide::io {

/// The values of a window. All readers that want them at once share the work of decoding them.
class DecodedWindow {
 public:
  /// Returns when all parts are decoded. A part that fails is left for the next reader.
  std::span<const std::byte> fill(Decoder& decoder, Window window);

 private:
  std::mutex mutex_;
  std::condition_variable part_ended_;
  engine::Bytes values_;
  std::uint64_t begun_ = 0;
  std::uint64_t finished_ = 0;
  std::vector<std::uint64_t> failed_;
};

/// The one window, as large as the budget allows, that all readers use for arrays whose chunks span more rows
/// than each reader could hold. They read blocks in order, so they move on to the next window together.
class Band {
 public:
  /// Keeps the band on one window, after waiting for the readers of another.
  class Visit {
   public:
    /// `window` is the rows of that window, and the visitor reads `rows` of them.
    Visit(Band& band, std::size_t array, engine::Range window, std::uint64_t rows);
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit();
    DecodedWindow& window() const { return *band_.window_; }

   private:
    Band& band_;
  };

  /// 0 if it is not to be used.
  std::uint64_t capacity() const { return capacity_; }
  void set_capacity(std::uint64_t bytes);

 private:
  using Clock = std::chrono::steady_clock;

  /// How long the window must lie unused before it gives way to one that begins here.
  Clock::duration patience(std::size_t array, std::uint64_t first_row) const;

  std::atomic<std::uint64_t> capacity_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<const Visit*> waiting_;
  std::unique_ptr<DecodedWindow> window_;
  std::size_t array_ = 0;
  engine::Range rows_;
  std::uint64_t rows_read_ = 0;
  std::size_t visitors_ = 0;
  Clock::time_point moved_;
  Clock::time_point last_used_;
  Clock::duration decoding_{};  ///< How long the window took to fill.
};

/// The decoded windows that some reader is using, so that readers side by side decode each once. It keeps
/// none alive but the band, so there is at most one for each reader.
class WindowCache {
 public:
  std::shared_ptr<DecodedWindow> window(std::size_t array, std::uint64_t first_row);
  Band& band() { return band_; }

 private:
  std::mutex mutex_;
  std::map<std::pair<std::size_t, std::uint64_t>, std::weak_ptr<DecodedWindow>> windows_;
  Band band_;
};

}  // namespace mixtide::io
