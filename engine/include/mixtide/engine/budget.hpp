#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <vector>

namespace mixtide::engine {

/// "1.5 GiB", "240 KiB", "12 B".
std::string format_bytes(std::uint64_t bytes);

/// Memory that a job will hold at its peak for one purpose.
struct Need {
  std::string name;
  std::uint64_t bytes = 0;
  std::uint64_t bytes_per_thread = 0;

  std::uint64_t total(std::size_t threads) const { return bytes + bytes_per_thread * threads; }
};
using Needs = std::vector<Need>;

/// The cap on one kind of memory (the host's, or one device's) and who holds what of it. Thread-safe:
/// concurrent jobs share one. It must outlive its reservations.
class Budget {
 public:
  struct Holding {
    std::string name;
    std::uint64_t bytes = 0;
  };

 private:
  struct Entry {
    Holding holding;
    std::function<void(std::uint64_t)> shrink_to;
  };

 public:
  /// Gives its bytes back when destroyed.
  class Reservation {
   public:
    Reservation() = default;
    Reservation(Reservation&& other) noexcept { *this = std::move(other); }
    Reservation& operator=(Reservation&& other) noexcept;
    ~Reservation();
    std::uint64_t bytes() const;

   private:
    friend class Budget;
    Budget* budget_ = nullptr;
    std::list<Entry>::iterator entry_;
  };

  struct Plan {
    std::size_t threads = 0;
    std::vector<Reservation> reservations;
  };

  /// `option` is what the user sets to change the cap; refusals name it.
  explicit Budget(std::uint64_t capacity, std::string option = "--memory");

  /// Reserves all `needs` for as many threads as fit, at most `threads`, shrinking caches if it must. If one
  /// thread does not fit, throws an Error that lists the reservations and a cap that works.
  Plan plan(const Needs& needs, std::size_t threads);

  /// Records memory that is in use already, even beyond the cap; the next plan() then reports it.
  Reservation record(std::string name, std::uint64_t bytes);

  /// Takes what is left, up to `wanted`, for a cache. A later plan() may take it back by calling `shrink_to`
  /// with the bytes that remain; that function must not use the budget.
  Reservation lend(std::string name, std::uint64_t wanted, std::function<void(std::uint64_t)> shrink_to);

  std::uint64_t capacity() const { return capacity_; }
  /// What plan() could still get: free bytes and caches.
  std::uint64_t available() const;
  std::vector<Holding> holdings() const;
  /// How often plan() has thrown.
  std::uint64_t refusals() const;

 private:
  Reservation add(Entry entry);
  std::uint64_t held(bool with_caches) const;
  void shrink_caches();
  [[noreturn]] void refuse(const Needs& needs) const;

  std::uint64_t capacity_;
  std::string option_;
  mutable std::mutex mutex_;
  std::list<Entry> entries_;
  mutable std::uint64_t refusals_ = 0;
};

}  // namespace mixtide::engine
