#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include <mixtide/engine/archive.hpp>
#include <mixtide/engine/communicator.hpp>

namespace mixtide::engine {

/// An array of sums of doubles whose bits do not depend on the order or grouping of the terms.
///
/// A term is cut into signed digits on one fixed grid, digit b being worth 2^(32 b): the top digit is the
/// term rounded to nearest (ties to even) at its place, the next one the remainder rounded likewise, and so
/// on. Each sum keeps int64 totals of the three places from the top digit of its largest term down, so it
/// resolves 2^-64 of that term or finer, over nearly the whole range of float64, with no scale to choose.
/// Places are never carried into one another, which is what makes dropping the lowest one independent of
/// order; int64 leaves room for 2^32 terms.
class ExactSums {
 public:
  static constexpr int digit_bits = 32;
  static constexpr std::size_t digits = 3;
  static constexpr int lowest_top_place = -29;
  static constexpr int highest_top_place = 31;
  static constexpr std::size_t bytes_per_sum = (digits + 1) * 8;

  explicit ExactSums(std::size_t size = 0);
  /// Sums of one term each. They are cut into digits only if that changes them, or once one thread adds more.
  static ExactSums of_terms(std::vector<double> terms);
  std::size_t size() const { return scales_.size() + uncut_.size(); }

  /// Adds terms[i] to sum `first + i`. Threads may share one object: it is locked in stripes.
  /// Throws Error for a term that is not finite or exceeds 2^1023.
  void add(std::size_t first, std::span<const double> terms);
  void add(std::size_t index, double term) { add(index, {&term, 1}); }

  /// A hint that these sums, or as many as there are, will soon be added to.
  void prefetch(std::size_t first, std::size_t count) const;

  /// Adds digit totals made elsewhere on the same grid, such as on a GPU: totals[j] is worth
  /// 2^(32 (top_place - j)). Not thread-safe.
  void add_digits(std::size_t index, int top_place, const std::array<std::int64_t, digits>& totals);

  /// Adds another array of the same size. Not thread-safe.
  void merge(const ExactSums& other);

  /// Collective. Replaces every sum by its total over all ranks, in place.
  void allreduce(Communicator& ranks);

  /// Sum `index`, rounded to float64.
  double operator[](std::size_t index) const { return uncut_.empty() ? rounded(index) : uncut_[index]; }

  /// Likewise, the sums from `first` on.
  void read(std::size_t first, std::span<double> out) const;

  void transfer(Archive& archive);

 private:
  double rounded(std::size_t index) const;
  void cut();
  int top_place(std::size_t index) const;
  void raise(std::size_t index, int place);
  void add_to_stripe(std::size_t first, std::span<const double> terms);

  std::vector<double> scales_;  ///< 2^(-32 top_place) of each sum.
  std::array<std::vector<std::int64_t>, digits> totals_;
  std::unique_ptr<std::mutex[]> locks_;
  std::vector<double> uncut_;  ///< In place of all the above.
};

}  // namespace mixtide::engine
