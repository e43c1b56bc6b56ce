#include <mixtide/engine/budget.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include <mixtide/error.hpp>

namespace mixtide::engine {
namespace {

std::uint64_t total(const Needs& needs, std::size_t threads) {
  std::uint64_t bytes = 0;
  for (const Need& need : needs) bytes += need.total(threads);
  return bytes;
}

}  // namespace

std::string format_bytes(std::uint64_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto amount = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; amount >= 1024; ++unit) amount /= 1024;
  return fmt::format("{:.{}f} {}", amount, unit == 0 || amount >= 100 ? 0 : 1, units[unit]);
}

Budget::Reservation& Budget::Reservation::operator=(Reservation&& other) noexcept {
  std::swap(budget_, other.budget_);
  std::swap(entry_, other.entry_);
  return *this;
}

Budget::Reservation::~Reservation() {
  if (budget_ == nullptr) return;
  const std::lock_guard lock(budget_->mutex_);
  budget_->entries_.erase(entry_);
}

std::uint64_t Budget::Reservation::bytes() const {
  if (budget_ == nullptr) return 0;
  const std::lock_guard lock(budget_->mutex_);
  return entry_->holding.bytes;
}

Budget::Budget(std::uint64_t capacity, std::string option)
    : capacity_(capacity), option_(std::move(option)) {}

Budget::Reservation Budget::add(Entry entry) {
  Reservation reservation;
  reservation.entry_ = entries_.insert(entries_.end(), std::move(entry));
  reservation.budget_ = this;
  return reservation;
}

std::uint64_t Budget::held(bool with_caches) const {
  std::uint64_t bytes = 0;
  for (const Entry& entry : entries_) bytes += with_caches || !entry.shrink_to ? entry.holding.bytes : 0;
  return bytes;
}

void Budget::shrink_caches() {
  for (Entry& entry : entries_) {
    const std::uint64_t in_use = held(true);
    if (in_use <= capacity_) return;
    if (!entry.shrink_to) continue;
    entry.holding.bytes -= std::min(entry.holding.bytes, in_use - capacity_);
    entry.shrink_to(entry.holding.bytes);
  }
}

Budget::Plan Budget::plan(const Needs& needs, std::size_t threads) {
  Plan plan;  // Made before the lock is taken, because destroying it takes the lock.
  plan.reservations.reserve(needs.size());
  const std::lock_guard lock(mutex_);
  const std::uint64_t taken = held(false);
  while (threads > 0 && taken + total(needs, threads) > capacity_) --threads;
  if (threads == 0) refuse(needs);
  plan.threads = threads;
  for (const Need& need : needs) {
    if (need.total(threads) > 0)
      plan.reservations.push_back(add({{need.name, need.total(threads)}, nullptr}));
  }
  shrink_caches();
  return plan;
}

std::uint64_t Budget::refusals() const {
  const std::lock_guard lock(mutex_);
  return refusals_;
}

void Budget::refuse(const Needs& needs) const {
  ++refusals_;
  std::string lines;
  const auto list = [&](const std::string& name, std::uint64_t bytes) {
    if (bytes > 0) lines += fmt::format("\n  {:>9}  {}", format_bytes(bytes), name);
  };
  for (const Entry& entry : entries_) list(entry.holding.name, entry.shrink_to ? 0 : entry.holding.bytes);
  for (const Need& need : needs) list(need.name, need.total(1));
  // Measured reservations differ a little between runs and ranks.
  constexpr std::uint64_t slack_mib = 4;
  const std::uint64_t needed = held(false) + total(needs, 1);
  throw Error(fmt::format(
      "{} is {}, but even on one thread this job needs {}:{}\nRun it with {} {}M or more.", option_,
      format_bytes(capacity_), format_bytes(needed), lines, option_, (needed >> 20) + slack_mib));
}

Budget::Reservation Budget::record(std::string name, std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  Reservation reservation = add({{std::move(name), bytes}, nullptr});
  shrink_caches();
  return reservation;
}

Budget::Reservation Budget::lend(std::string name, std::uint64_t wanted,
                                 std::function<void(std::uint64_t)> shrink_to) {
  const std::lock_guard lock(mutex_);
  const std::uint64_t free = capacity_ - std::min(capacity_, held(true));
  return add({{std::move(name), std::min(wanted, free)}, std::move(shrink_to)});
}

std::uint64_t Budget::available() const {
  const std::lock_guard lock(mutex_);
  return capacity_ - std::min(capacity_, held(false));
}

std::vector<Budget::Holding> Budget::holdings() const {
  const std::lock_guard lock(mutex_);
  std::vector<Holding> holdings;
  for (const Entry& entry : entries_) holdings.push_back(entry.holding);
  return holdings;
}

}  // namespace mixtide::engine
