#include <mixtide/engine/batch_plan.hpp>

#include <numeric>

namespace mixtide::engine {
namespace {

using WideCount = __uint128_t;

std::uint64_t parts_of(std::uint64_t whole, std::uint64_t largest_part) {
  return (whole - 1) / largest_part + 1;
}

/// About 0.618 of `count`, and without a common factor, so that its multiples reach every remainder.
std::uint64_t golden_stride(std::uint64_t count) {
  auto stride = static_cast<std::uint64_t>(WideCount{count} * 0x9e3779b97f4a7c15 >> 64);
  while (std::gcd(stride, count) != 1) ++stride;
  return stride;
}

}  // namespace

BatchPlan::BatchPlan(std::uint64_t rows, std::uint64_t most_rows, std::uint64_t longest_run, Random random)
    : batches_(parts_of(rows, most_rows)),
      least_rows_(rows / batches_),
      left_over_(rows % batches_),
      stretches_(parts_of(least_rows_, longest_run)),
      stride_(golden_stride(batches_)),
      random_(random) {}

std::uint64_t BatchPlan::slot_of(std::uint64_t batch, std::uint64_t stretch) const {
  return static_cast<std::uint64_t>((WideCount{batch} * stride_ + random_.below(batches_, stretch)) %
                                    batches_);
}

std::uint64_t BatchPlan::place_of(std::uint64_t stretch) const {
  return static_cast<std::uint64_t>(WideCount{stretch} * least_rows_ / stretches_);
}

std::uint64_t BatchPlan::rows_in(std::uint64_t batch) const {
  return least_rows_ + (slot_of(batch, stretches_) < left_over_ ? 1 : 0);
}

Range BatchPlan::run_from(std::uint64_t batch, std::uint64_t place) const {
  if (place == least_rows_) {
    const std::uint64_t row = least_rows_ * batches_ + slot_of(batch, stretches_);
    return {row, row + 1};
  }
  const auto stretch = static_cast<std::uint64_t>((WideCount{place + 1} * stretches_ - 1) / least_rows_);
  const Range places{place_of(stretch), place_of(stretch + 1)};
  const std::uint64_t first = places.first * batches_ + slot_of(batch, stretch) * places.size();
  return {first + place - places.first, first + places.size()};
}

}  // namespace mixtide::engine
