#include "cpu/mixture_screen.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "cpu/bound_store.hpp"

namespace mixtide::algorithms::cpu {
namespace {

bool screen_pays(std::size_t components, std::size_t columns) { return components >= 384 && columns >= 16; }

/// Past this share of all scores, the screen has cost more than it saved.
constexpr double most_screened_share = 0.3;
constexpr std::size_t longest_rest = 63;

std::size_t screen_words(std::size_t components, std::size_t columns) {
  return round_up(components, cluster_group) * (columns + 2);
}

}  // namespace

std::size_t PackedScreen::bytes(std::size_t components, std::size_t columns) {
  return screen_pays(components, columns)
             ? (screen_words(components, columns) + components * (2 * columns + 1)) * sizeof(float)
             : 0;
}

std::unique_ptr<PackedScreen> PackedScreen::make(const Routines& routines, const float* weights,
                                                 std::size_t components, std::size_t columns) {
  const ScreenRoutines* table = screen_routines_for(routines);
  if (table == nullptr || !screen_pays(components, columns) || !bounds_allowed()) return nullptr;
  // Of a float32 score and of its bounds, relative to the terms of the expanded square.
  const double rounding = static_cast<double>(columns + 8) * 0x1p-23;
  Aligned<float> words(screen_words(components, columns));
  Aligned<float> by_component(components * (2 * columns + 1));
  double largest_offset = 0;
  for (std::size_t k = 0; k < round_up(components, cluster_group); ++k) {
    float* word = &words[(k - k % cluster_group) * (columns + 2) + k % cluster_group];
    word[0] = -std::numeric_limits<float>::infinity();
    if (k >= components) continue;
    const float* group = weights + (k - k % mixture_group) * (2 * columns + 1);
    float* pairs = &by_component[k * (2 * columns + 1)];
    for (std::size_t d = 0; d < columns; ++d)
      std::copy_n(group + 2 * (d * mixture_group + k % mixture_group), 2, pairs + 2 * d);
    const double peak = pairs[2 * columns] = group[2 * columns * mixture_group + k % mixture_group];
    const auto terms_of = [pairs](std::size_t d) {
      const double p = pairs[2 * d];
      const double q = pairs[2 * d + 1];
      return std::array{-p * p, -2 * p * q, q * q};
    };
    double square = 0;
    double constant = 0;
    for (std::size_t d = 0; d < columns; ++d) {
      const auto [a, b, c] = terms_of(d);
      square += a * a + b * b;
      constant += c;
    }
    const double length = std::sqrt(std::max<double>(square, least_scaled_square));
    if (length > longest_screened) return nullptr;
    if (std::isfinite(peak)) largest_offset = std::max(largest_offset, std::fabs(peak) + constant);
    word[0] = static_cast<float>(peak - constant);
    word[cluster_group] = static_cast<float>(length / integer_length);
    const auto rounded = [scale = integer_length / length](double value) -> std::uint32_t {
      return static_cast<std::uint16_t>(std::lrint(value * scale));
    };
    for (std::size_t d = 0; d < columns; ++d) {
      const auto [a, b, c] = terms_of(d);
      word[(d + 2) * cluster_group] = std::bit_cast<float>(rounded(a) | rounded(b) << 16);
    }
  }
  // Rounding to integers moves each factor by at most half the root of its 2 D terms.
  const double error =
      (1.05 * std::sqrt(2 * static_cast<double>(columns)) + rounding * integer_length) * integer_length;
  const ScreenedMixture mixture{words.data(), by_component.data(), components, static_cast<float>(error),
                                static_cast<float>(2 * rounding * largest_offset + 1e-3)};
  return std::make_unique<PackedScreen>(
      PackedScreen{*table, std::move(words), std::move(by_component), mixture});
}

std::size_t MixtureScreen::bytes(std::size_t components, std::size_t rows, std::size_t columns) {
  return screen_pays(components, columns) ? rows * (round_up(columns, 4) + 1) * sizeof(float) +
                                                round_up(components, masks_at_once) * sizeof(StripMask)
                                          : 0;
}

MixtureScreen::MixtureScreen(const PackedScreen& packed, std::size_t slots, std::size_t rows,
                             std::size_t columns)
    : packed_(packed),
      slots_(slots),
      masks_(round_up(slots, masks_at_once)),
      pairs_(rows * round_up(columns, 4)),
      units_(rows) {}

const StripMask* MixtureScreen::score(const ChunkView<float>& chunk, const ScreenedScores& out) {
  if (resting_ > 0) {
    --resting_;
    return nullptr;
  }
  const ScreenRoutines& table = packed_.table;
  if (!table.round(chunk, pairs_.data(), units_.data())) return nullptr;
  const std::size_t components = packed_.mixture.components;
  const std::size_t strips = chunk.rows / table.strip_rows;
  const std::size_t marked =
      table.score(chunk, pairs_.data(), units_.data(), packed_.mixture, out, masks_.data());
  std::fill(masks_.data() + components, masks_.data() + slots_, static_cast<StripMask>((1 << strips) - 1));
  if (static_cast<double>(marked) <= most_screened_share * static_cast<double>(strips * components)) {
    rest_ = 0;
  } else {
    resting_ = std::exchange(rest_, std::min(2 * rest_ + 1, longest_rest));
  }
  return masks_.data();
}

}  // namespace mixtide::algorithms::cpu
