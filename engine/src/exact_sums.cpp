#include <mixtide/engine/exact_sums.hpp>

#include <algorithm>
#include <bit>
#include <cmath>

#include <mixtide/engine/wide_loops.hpp>

#ifdef __FAST_MATH__
#error "-ffast-math removes the rounding steps that exact sums are made of"
#endif

namespace mixtide::engine {
namespace {

constexpr std::size_t stripe = 256;
constexpr std::size_t slice = std::size_t{1} << 15;  // Sums whose places are agreed at once.
constexpr double base = 0x1p32;
constexpr double largest_digit = 0x1p31;

double scale_of(int place) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(1023 - ExactSums::digit_bits * place) << 52);
}

int exponent_of(double x) { return static_cast<int>((std::bit_cast<std::uint64_t>(x) >> 52) & 0x7ff) - 1023; }

/// False for NaN too.
bool fits(double term, double scale) { return std::fabs(term * scale) <= largest_digit; }

/// The lowest place whose digit can hold the term.
int place_of(double term) {
  if (!(std::fabs(term) <= 0x1p1023)) throw Error("a sum met a value that is not finite or too large to add");
  const int place = std::max(exponent_of(term) >> 5, ExactSums::lowest_top_place);
  return fits(term, scale_of(place)) ? place : place + 1;
}

MIXTIDE_WIDE_LOOPS bool all_fit(const double* terms, const double* scales, std::size_t count) {
  std::int64_t misfits = 0;
  for (std::size_t i = 0; i < count; ++i) misfits += fits(terms[i], scales[i]) ? 0 : 1;
  return misfits == 0;
}

MIXTIDE_WIDE_LOOPS bool all_survive_cutting(std::span<const double> terms) {
  std::int64_t others = 0;
  for (const double term : terms) {
    const double size = std::fabs(term);
    others += size >= 0x1p-900 ? 0 : 1;
    others += size > 0x1p1023 ? 1 : 0;
    others -= std::bit_cast<std::int64_t>(term) == 0 ? 1 : 0;
  }
  return others == 0;
}

/// Adding 1.5 * 2^52 rounds to an integer and leaves it in the low bits.
inline std::int64_t take_digit(double& rest) {
  constexpr double shifter = 0x1.8p52;
  const double shifted = rest + shifter;
  rest = (rest - (shifted - shifter)) * base;
  return std::bit_cast<std::int64_t>(shifted) - std::bit_cast<std::int64_t>(shifter);
}

MIXTIDE_WIDE_LOOPS void add_terms(const double* __restrict terms, const double* __restrict scales,
                                  std::size_t count, std::int64_t* __restrict high,
                                  std::int64_t* __restrict middle, std::int64_t* __restrict low) {
  for (std::size_t i = 0; i < count; ++i) {
    double rest = terms[i] * scales[i];
    high[i] += take_digit(rest);
    middle[i] += take_digit(rest);
    low[i] += take_digit(rest);
  }
}

std::unique_ptr<std::mutex[]> make_locks(std::size_t size) {
  return std::make_unique<std::mutex[]>(size / stripe + 1);
}

}  // namespace

ExactSums::ExactSums(std::size_t size) : scales_(size, scale_of(lowest_top_place)), locks_(make_locks(size)) {
  for (auto& totals : totals_) totals.resize(size);
}

ExactSums ExactSums::of_terms(std::vector<double> terms) {
  ExactSums sums;
  sums.uncut_ = std::move(terms);
  if (!all_survive_cutting(sums.uncut_)) sums.cut();
  return sums;
}

void ExactSums::cut() {
  if (uncut_.empty()) return;
  const std::vector<double> terms = std::move(uncut_);
  *this = ExactSums(terms.size());
  add(0, terms);
}

int ExactSums::top_place(std::size_t index) const { return -exponent_of(scales_[index]) / digit_bits; }

void ExactSums::raise(std::size_t index, int place) {
  const int steps = place - top_place(index);
  if (steps <= 0) return;
  for (int j = digits - 1; j >= 0; --j) totals_[j][index] = j >= steps ? totals_[j - steps][index] : 0;
  scales_[index] = scale_of(place);
}

void ExactSums::add(std::size_t first, std::span<const double> terms) {
  cut();
  while (!terms.empty()) {
    const std::size_t count = std::min(terms.size(), stripe - first % stripe);
    add_to_stripe(first, terms.first(count));
    first += count;
    terms = terms.subspan(count);
  }
}

void ExactSums::prefetch(std::size_t first, std::size_t count) const {
  for (std::size_t i = first; i < std::min(first + count, scales_.size()); i += 8) {
    __builtin_prefetch(&scales_[i]);
    for (const auto& totals : totals_) __builtin_prefetch(&totals[i], 1);
  }
}

void ExactSums::add_to_stripe(std::size_t first, std::span<const double> terms) {
  const std::lock_guard lock(locks_[first / stripe]);
  if (!all_fit(terms.data(), &scales_[first], terms.size())) {
    for (std::size_t i = 0; i < terms.size(); ++i) {
      if (!fits(terms[i], scales_[first + i])) raise(first + i, place_of(terms[i]));
    }
  }
  add_terms(terms.data(), &scales_[first], terms.size(), &totals_[0][first], &totals_[1][first],
            &totals_[2][first]);
}

void ExactSums::add_digits(std::size_t index, int place, const std::array<std::int64_t, digits>& totals) {
  cut();
  raise(index, place);
  const auto below = static_cast<std::size_t>(top_place(index) - place);
  for (std::size_t j = 0; j + below < digits; ++j) totals_[j + below][index] += totals[j];
}

void ExactSums::merge(const ExactSums& other) {
  if (!other.uncut_.empty()) return add(0, other.uncut_);
  for (std::size_t i = 0; i < size(); ++i) {
    add_digits(i, other.top_place(i), {other.totals_[0][i], other.totals_[1][i], other.totals_[2][i]});
  }
}

void ExactSums::allreduce(Communicator& ranks) {
  if (ranks.size() == 1) return;
  cut();
  std::vector<std::int64_t> places;
  for (std::size_t first = 0; first < size(); first += slice) {
    const std::size_t count = std::min(slice, size() - first);
    places.resize(count);
    for (std::size_t i = 0; i < count; ++i) places[i] = top_place(first + i);
    ranks.max(places);
    for (std::size_t i = 0; i < count; ++i) raise(first + i, static_cast<int>(places[i]));
  }
  for (auto& totals : totals_) ranks.sum(totals);
}

double ExactSums::rounded(std::size_t index) const {
  __int128_t total = 0;
  for (const auto& totals : totals_) total = total * (std::int64_t{1} << digit_bits) + totals[index];
  return static_cast<double>(total) * 0x1p-64 * scale_of(-top_place(index));
}

void ExactSums::read(std::size_t first, std::span<double> out) const {
  if (uncut_.empty()) {
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = rounded(first + i);
  } else {
    std::copy_n(uncut_.data() + first, out.size(), out.data());
  }
}

void ExactSums::transfer(Archive& archive) {
  cut();
  archive(scales_, totals_[0], totals_[1], totals_[2]);
  if (!archive.loading()) return;
  if (std::ranges::any_of(totals_, [&](const auto& totals) { return totals.size() != size(); })) {
    throw Error("saved sums differ in length: they are damaged, or from another program");
  }
  locks_ = make_locks(size());
}

}  // namespace mixtide::engine
