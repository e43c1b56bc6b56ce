#include "card.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <thread>
#include <utility>

#include <mixtide/error.hpp>

namespace mixtide::gpu {
namespace {

using engine::format_bytes;

std::string line(std::uint64_t bytes, const std::string& name) {
  return bytes > 0 ? fmt::format("\n  {:>9}  {}", format_bytes(bytes), name) : "";
}

}  // namespace

bool poll(const std::function<bool()>& ready, std::chrono::milliseconds patience, Manner manner) {
  using Clock = std::chrono::steady_clock;
  constexpr Clock::duration longest_step = std::chrono::seconds(1);
  const std::chrono::microseconds awake(manner == Manner::eager ? 300 : 0);
  Clock::duration waited{};
  for (Clock::time_point last = Clock::now(); !ready();) {
    if (waited > patience) return false;
    if (waited >= awake) std::this_thread::sleep_for(std::chrono::microseconds(30));
    const Clock::time_point now = Clock::now();
    waited += std::min(now - std::exchange(last, now), longest_step);
  }
  return true;
}

Card::Card(std::shared_ptr<Driver> driver, CardInfo info, std::chrono::milliseconds patience)
    : driver_(std::move(driver)),
      info_(std::move(info)),
      patience_(patience),
      tier_(driver_->open(info_.index)) {
  limit(0, usable_bytes());
}

std::uint64_t Card::usable_bytes() const {
  constexpr std::uint64_t margin = std::uint64_t{512} << 20;
  const std::uint64_t free = driver_->free_bytes(info_.index);
  return free - std::min(margin, free / 4);
}

void Card::limit(std::uint64_t wanted, std::uint64_t share) {
  limited_by_share_ = wanted == 0 || wanted > share;
  budget_.emplace(limited_by_share_ ? share : wanted, "--gpu-memory");
}

engine::Budget::Plan Card::reserve(const std::function<engine::Needs(std::uint64_t)>& choose) {
  const std::lock_guard lock(planning_);
  const engine::Needs needs = choose(budget_->available());
  std::uint64_t bytes = 0;
  for (const engine::Need& need : needs) bytes += need.bytes;
  if (bytes > budget_->available()) refuse(needs);
  return budget_->plan(needs, 1);
}

void Card::refuse(const engine::Needs& needs) const {
  const std::uint64_t others = budget_->capacity() - budget_->available();
  std::uint64_t bytes = others;
  std::string lines = line(others, "other jobs of this process");
  for (const engine::Need& need : needs) {
    bytes += need.bytes;
    lines += line(need.bytes, need.name);
  }
  const std::string cap = format_bytes(budget_->capacity());
  throw Error(
      limited_by_share_
          ? fmt::format("this process's share of the free memory of {} is {}, but the job needs {}:{}\n"
                        "Free some (nvidia-smi shows who holds it), or use --device cpu.",
                        info_.label(), cap, format_bytes(bytes), lines)
          : fmt::format("--gpu-memory is {}, but on {} this job needs {}:{}\n"
                        "Run it with --gpu-memory {}M or more.",
                        cap, info_.label(), format_bytes(bytes), lines, (bytes >> 20) + 1));
}

Memory Card::allocate(Place place, std::size_t bytes) {
  if (void* memory = driver_->allocate(info_.index, place, bytes)) {
    // Releasing waits for the card, so the memory of one that hangs is left to the end of the process.
    return {static_cast<std::byte*>(memory), [this, place](std::byte* start) {
              if (!hung_) driver_->release(info_.index, place, start);
            }};
  }
  if (place == Place::pinned) {
    throw Error(fmt::format("could not pin {} of host memory for {}. Use fewer --threads, or --device cpu.",
                            format_bytes(bytes), info_.label()));
  }
  std::string lines;
  for (const engine::Budget::Holding& holding : budget_->holdings()) {
    lines += line(holding.bytes, holding.name);
  }
  const std::uint64_t free = driver_->free_bytes(info_.index);
  throw Error(
      fmt::format("{} could not give {}: {} of its {} are free, and {} are in use (nvidia-smi shows by which "
                  "programs). This "
                  "process has reserved:{}\nRun it with a smaller --gpu-memory, or when the card is free.",
                  info_.label(), format_bytes(bytes), format_bytes(free), format_bytes(info_.memory),
                  format_bytes(info_.memory - free), lines));
}

void Card::wait_until(const std::function<bool()>& ready, Manner manner) {
  if (!hung_ && poll(ready, patience_, manner)) return;
  hung_ = true;
  throw Error(
      fmt::format("{} did not finish a batch in {:g} s. Check the card with nvidia-smi, or use --device cpu.",
                  info_.label(), std::chrono::duration<double>(patience_).count()));
}

void Card::wait(Event& event, Manner manner) {
  wait_until([&] { return event.done(); }, manner);
}

void Card::wait(Stream& stream) {
  wait_until([&] { return stream.idle(); }, Manner::eager);
}

void Card::settle(Stream& stream) noexcept {
  try {
    wait(stream);
  } catch (
      const std::exception&) {  // A card that has failed runs nothing more, and one that hangs is marked.
  }
}

}  // namespace mixtide::gpu
