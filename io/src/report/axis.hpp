#pragma once

#include <functional>
#include <string>
#include <vector>

namespace mixtide::io::report {

struct Tick {
  double value = 0;
  std::string label;
};

struct Axis {
  std::string title;
  std::function<double(double)> place;  ///< 0 at the axis's start and 1 at its end.
  std::vector<Tick> ticks;
};

struct LinearStyle {
  bool round_ends = true;  ///< Grows to the next ticks.
  bool whole = false;      ///< Ticks only at integers.
};

/// `low` and `high` are finite, and may be equal.
Axis linear_axis(std::string title, double low, double high, const LinearStyle& style = {});

/// For rates between 0 and 1, spaced as the quantiles of a normal distribution. Rates below `low` are placed
/// at the start.
Axis probit_axis(std::string title, double low, double high);

}  // namespace mixtide::io::report
