#include "speech/cepstra.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include <mixtide/algorithms/portable_math.hpp>

namespace mixtide::algorithms::speech {
namespace {

/// cos(2 pi part / whole), with the same bits everywhere. The angle is folded into the first octant exactly.
double cosine_of_turn(std::size_t part, std::size_t whole) {
  std::size_t quarters = 4 * (part % whole);
  if (quarters > 2 * whole) quarters = 4 * whole - quarters;
  const double sign = quarters > whole ? -1 : 1;
  if (quarters > whole) quarters = 2 * whole - quarters;
  const bool by_sine = 2 * quarters > whole;
  if (by_sine) quarters = whole - quarters;
  const double x = std::numbers::pi / 2 * static_cast<double>(quarters) / static_cast<double>(whole);
  double series = 1;
  for (int n = by_sine ? 19 : 18; n > 1; n -= 2) series = 1 - series * (x * x) / (n * (n - 1));
  return sign * (by_sine ? x * series : series);
}

/// The corners of the triangles, in fractional bins.
std::vector<double> filter_corners(const speaker::FrontEnd& front, double bins_per_hertz) {
  const bool mel = front.filter_scale == speaker::FilterScale::mel;
  const auto warp = [&](double hertz) { return mel ? portable_log(1 + hertz / 700) : hertz; };
  const double low = warp(front.min_frequency);
  const double step = (warp(front.max_frequency) - low) / static_cast<double>(front.filters + 1);
  std::vector<double> corners{front.min_frequency * bins_per_hertz};
  for (std::size_t j = 1; j <= front.filters; ++j) {
    const double warped = low + step * static_cast<double>(j);
    corners.push_back((mel ? 700 * (portable_exp(warped) - 1) : warped) * bins_per_hertz);
  }
  corners.push_back(front.max_frequency * bins_per_hertz);
  return corners;
}

}  // namespace

CepstralPlan::CepstralPlan(const speaker::FrontEnd& front, std::size_t sample_rate)
    : rate(sample_rate),
      framing(front, sample_rate),
      pre_emphasis(front.pre_emphasis),
      cepstra(front.cepstra),
      columns(static_columns(front)) {
  const std::size_t points = framing.points;
  for (std::size_t i = 0; i < framing.window; ++i)
    window.push_back(0.5 * (0.54 - 0.46 * cosine_of_turn(i, framing.window - 1)));
  for (std::size_t i = 0; i < points; ++i) {
    std::size_t reversed = 0;
    for (std::size_t bit = 2; bit < points; bit *= 2) reversed = 2 * reversed + ((i & bit) != 0 ? 1 : 0);
    places.push_back(static_cast<std::uint32_t>(2 * reversed + i % 2));
    cosines.push_back(cosine_of_turn(i, points));
    sines.push_back(cosine_of_turn(i + points / 4, points));
  }

  const std::vector<double> corners =
      filter_corners(front, static_cast<double>(points) / static_cast<double>(rate));
  for (std::size_t j = 0; j < front.filters; ++j) {
    const auto bin_below = [&](std::size_t corner) { return static_cast<std::size_t>(corners[corner]); };
    const std::size_t last = bin_below(j + 2);
    std::size_t first = bin_below(j) + 1;
    // As Bob does, though the added bin lies outside the triangle and gets a negative weight.
    if (j == 0 || first == last) --first;
    filters.push_back({first, last + 1 - first});
    for (std::size_t bin = first; bin <= last; ++bin) {
      const double foot = corners[bin <= bin_below(j + 1) ? j : j + 2];
      weights.push_back((static_cast<double>(bin) - foot) / (corners[j + 1] - foot));
    }
  }

  for (std::size_t i = 0; i < cepstra; ++i) {
    const double scale =
        front.dct_norm ? std::sqrt((i == 0 ? 1 : 2) / static_cast<double>(front.filters)) : 1;
    for (std::size_t j = 0; j < front.filters; ++j)
      transform.push_back(scale * cosine_of_turn(i * (2 * j + 1), 4 * front.filters));
  }
}

std::uint64_t CepstralPlan::bytes(const speaker::FrontEnd& front, const Framing& framing) {
  return 2 * sizeof(double) * (5 * framing.points + (front.cepstra + 4) * front.filters);
}

}  // namespace mixtide::algorithms::speech
