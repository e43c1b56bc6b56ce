#include "axis.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "markup.hpp"

namespace mixtide::io::report {
namespace {

/// The least of 1, 2, 5, 10, 20... that cuts `width` into at most so many parts.
double round_step(double width, double parts) {
  const double decade = std::pow(10, std::floor(std::log10(width / parts)));
  for (const double factor : {1, 2, 5}) {
    if (factor * decade * parts >= width) return factor * decade;
  }
  return 10 * decade;
}

std::string tick_label(double value, double step, double largest) {
  const int digits = static_cast<int>(std::floor(std::log10(largest)) - std::floor(std::log10(step))) + 1;
  if (value == 0) return "0";
  if (largest < 1e12) {
    if (step >= 1e5 && largest >= 1e6) return number(value / 1e6, 12) + "M";
    if (step >= 1e3) return number(value / 1e3, 12) + "k";
    if (step >= 1e-5) {
      const int decimals = std::max(0, -static_cast<int>(std::floor(std::log10(step) + 0.01)));
      return fmt::format("{}{:.{}f}", value < 0 ? "\u2212" : "", std::fabs(value), decimals);
    }
  }
  return number(value, std::max(digits, 1));
}

double probit(double rate) {
  double low = -9;
  double high = 9;
  while (high - low > 1e-5) {
    const double middle = (low + high) / 2;
    (std::erfc(-middle / std::numbers::sqrt2) / 2 < rate ? low : high) = middle;
  }
  return low;
}

}  // namespace

Axis linear_axis(std::string title, double low, double high, const LinearStyle& style) {
  const double largest = std::max({std::fabs(low), std::fabs(high), 1e-290});
  if (high - low < 1e-13 * largest) {
    const double margin = std::max(1.0, largest / 100);
    low -= margin;
    high += margin;
  }
  // Labels with many digits need more room.
  double step = round_step(high - low, high - low < largest / 1000 ? 4 : 7);
  if (style.whole) step = std::max(step, 1.0);
  if (style.round_ends) {
    low = std::floor(low / step) * step;
    high = std::ceil(high / step) * step;
  }
  Axis axis{std::move(title), [low, high](double value) { return (value - low) / (high - low); }, {}};
  for (auto i = std::llround(std::ceil(low / step - 1e-6)); static_cast<double>(i) <= high / step + 1e-6;
       ++i) {
    const double value = static_cast<double>(i) * step;
    axis.ticks.push_back({value, tick_label(value, step, std::max(std::fabs(low), std::fabs(high)))});
  }
  return axis;
}

Axis probit_axis(std::string title, double low, double high) {
  const auto place = [start = probit(low), end = probit(high)](double rate) {
    return std::max(0.0, (probit(rate) - start) / (end - start));
  };
  Axis axis{std::move(title), place, {}};
  // The roundest labels come first, and keep others at a distance that suits a narrow screen.
  for (const double value :
       {1., 10., 50., .1, 90., .01, 99., .001, 1e-4, 5., 20., 2., 30., 70., 80., .5, .2}) {
    const double rate = value / 100;
    const std::string label = number(value);
    const auto crowds = [&](const Tick& tick) {
      const auto letters = static_cast<double>(tick.label.size() + label.size());
      return std::fabs(place(tick.value) - place(rate)) < 0.035 + 0.012 * letters;
    };
    if (rate > 1.001 * low && rate < 1.001 * high && std::ranges::none_of(axis.ticks, crowds)) {
      axis.ticks.push_back({rate, label});
    }
  }
  return axis;
}

}  // namespace mixtide::io::report
