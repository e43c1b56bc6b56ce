#include <mixtide/engine/choice.hpp>

#include <algorithm>
#include <bit>

namespace mixtide::engine {
namespace {

constexpr std::uint64_t shortest_run = 64;

std::uint64_t lowest_bits(std::uint64_t count) {
  return count == shortest_run ? ~std::uint64_t{0} : (std::uint64_t{1} << count) - 1;
}

}  // namespace

Choice::Choice(std::uint64_t size, std::uint64_t count, Random random)
    : whole_{0, size, 0, count}, rounding_(random.stream(0)), drawing_(random.stream(1)) {}

Choice Choice::rest() const {
  Choice other = *this;
  other.rest_ = !rest_;
  return other;
}

std::pair<Choice::Run, Choice::Run> Choice::halves(const Run& run) const {
  const std::uint64_t size = std::bit_floor(run.size - 1);
  const std::uint64_t middle = run.first + size;  // No other run is cut here.
  const auto count = static_cast<std::uint64_t>(
      (static_cast<__uint128_t>(run.count) * size + rounding_.below(run.size, middle)) / run.size);
  return {{run.first, size, run.drawn_before, count},
          {middle, run.size - size, run.drawn_before + count, run.count - count}};
}

Choice::Run Choice::shortest_run_with(std::uint64_t number) const {
  Run run = whole_;
  while (run.size > shortest_run) {
    const auto [low, high] = halves(run);
    run = number < high.first ? low : high;
  }
  return run;
}

/// Floyd's sampling, of the members or of the others, whichever are fewer.
std::uint64_t Choice::members(const Run& run) const {
  const bool others = run.count > run.size / 2;
  std::uint64_t drawn = 0;
  for (std::uint64_t last = others ? run.count : run.size - run.count; last < run.size; ++last) {
    const std::uint64_t bit = std::uint64_t{1} << drawing_.below(last + 1, run.first + last);
    drawn |= bit | (static_cast<std::uint64_t>((drawn & bit) != 0) << last);
  }
  return others != rest_ ? ~drawn & lowest_bits(run.size) : drawn;
}

std::uint64_t Choice::before(std::uint64_t number) const {
  if (number >= whole_.size) return count();
  const Run run = shortest_run_with(number);
  return members_before(run) +
         static_cast<std::uint64_t>(std::popcount(members(run) & lowest_bits(number - run.first)));
}

bool Choice::contains(std::uint64_t number) const {
  const Run run = shortest_run_with(number);
  return (members(run) >> (number - run.first) & 1) != 0;
}

void Choice::find_in(const Run& run, std::span<std::uint64_t> places) const {
  if (places.empty()) return;
  if (run.size > shortest_run) {
    const auto [low, high] = halves(run);
    const auto lower =
        static_cast<std::size_t>(std::ranges::lower_bound(places, members_before(high)) - places.begin());
    find_in(low, places.first(lower));
    find_in(high, places.subspan(lower));
    return;
  }
  std::uint64_t left = members(run);
  std::uint64_t next = members_before(run);
  for (std::uint64_t& place : places) {
    for (; next < place; ++next) left &= left - 1;
    place = run.first + static_cast<std::uint64_t>(std::countr_zero(left));
  }
}

}  // namespace mixtide::engine
