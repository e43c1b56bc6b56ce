#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include <mixtide/engine/budget.hpp>
#include <mixtide/gpu/driver.hpp>

namespace mixtide::gpu {

/// How to wait. Each question takes a lock in the driver, which threads that launch or copy need too.
enum class Manner {
  eager,  ///< Ask without a pause at first: for one thread that all others wait for.
  calm    ///< Sleep after every question: for many threads at a time.
};

/// Asks until `ready` says yes or `patience` is over. Time in which the process was suspended does not count.
bool poll(const std::function<bool()>& ready, std::chrono::milliseconds patience, Manner manner);

/// Device or pinned memory, released when destroyed. The streams that use it must have settled by then.
using Memory = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

/// The driver pins whole large pages.
constexpr std::uint64_t pinned_footprint(std::uint64_t bytes) {
  constexpr std::uint64_t page = std::uint64_t{2} << 20;
  return (bytes / page + 1) * page;
}

/// An open card, and this process's budget on it.
class Card {
 public:
  /// Throws Error if the card is unusable.
  Card(std::shared_ptr<Driver> driver, CardInfo info, std::chrono::milliseconds patience);

  const CardInfo& info() const { return info_; }
  Tier tier() const { return tier_; }
  std::unique_ptr<Stream> make_stream() const { return driver_->make_stream(info_.index); }
  std::unique_ptr<Event> make_event() const { return driver_->make_event(info_.index); }

  /// What is free now, less a margin for the driver's own later needs.
  std::uint64_t usable_bytes() const;
  /// Sets the budget to `wanted` (0 for no wish), but at most `share`. Nothing may be reserved.
  void limit(std::uint64_t wanted, std::uint64_t share);
  const engine::Budget& budget() const { return *budget_; }
  /// Reserves what `choose` makes of the bytes that are left, or throws an Error that lists it.
  engine::Budget::Plan reserve(const std::function<engine::Needs(std::uint64_t)>& choose);

  /// Throws an Error that lists what holds the memory.
  Memory allocate(Place place, std::size_t bytes);

  /// These throw if the card fails or does not answer in time.
  void wait(Event& event, Manner manner);
  void wait(Stream& stream);
  /// Waits as far as is possible, for cleaning up.
  void settle(Stream& stream) noexcept;

 private:
  void wait_until(const std::function<bool()>& ready, Manner manner);
  [[noreturn]] void refuse(const engine::Needs& needs) const;

  std::shared_ptr<Driver> driver_;
  CardInfo info_;
  std::chrono::milliseconds patience_;
  Tier tier_;
  std::mutex planning_;
  std::optional<engine::Budget> budget_;
  bool limited_by_share_ = true;
  std::atomic<bool> hung_ = false;
};

}  // namespace mixtide::gpu
