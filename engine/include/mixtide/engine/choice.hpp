#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include <mixtide/engine/random.hpp>

namespace mixtide::engine {

/// Exactly `count` of the numbers below `size`, each as likely as any other, and none of them stored.
///
/// The numbers are halved again and again, and each half gets its share of the count, rounded up or down at
/// random. A run of 64 then draws its quota uniformly. So any member is found in log(size) steps.
class Choice {
 public:
  /// `count` is at most `size`.
  Choice(std::uint64_t size, std::uint64_t count, Random random);

  /// The numbers that this leaves out.
  Choice rest() const;

  std::uint64_t count() const { return rest_ ? whole_.size - whole_.count : whole_.count; }
  /// How many members are less than `number`.
  std::uint64_t before(std::uint64_t number) const;
  bool contains(std::uint64_t number) const;
  /// Replaces each i, which is below count(), by the i-th member. They must not descend.
  void find(std::span<std::uint64_t> places) const { find_in(whole_, places); }

 private:
  struct Run {
    std::uint64_t first = 0;
    std::uint64_t size = 0;
    std::uint64_t drawn_before = 0;
    std::uint64_t count = 0;
  };

  std::pair<Run, Run> halves(const Run& run) const;
  Run shortest_run_with(std::uint64_t number) const;
  /// A bit for each number of a shortest run.
  std::uint64_t members(const Run& run) const;
  std::uint64_t members_before(const Run& run) const {
    return rest_ ? run.first - run.drawn_before : run.drawn_before;
  }
  void find_in(const Run& run, std::span<std::uint64_t> places) const;

  Run whole_;
  Random rounding_;
  Random drawing_;
  bool rest_ = false;
};

}  // namespace mixtide::engine
