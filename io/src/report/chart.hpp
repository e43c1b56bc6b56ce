#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "axis.hpp"
#include "markup.hpp"

namespace mixtide::io::report {

struct Point {
  double x = 0;
  double y = 0;
};

/// The page's style gives each a shade for light and one for dark.
enum class Ink { blue, orange, teal, violet, grey };

/// An inline SVG that fills the width it is given. Everything is placed by percentages, so letters and lines
/// keep their size on any screen. What lies beyond the axes is cut off.
class Chart {
 public:
  Chart(Axis x, Axis y) : x_(std::move(x)), y_(std::move(y)) {}

  void line(const std::vector<Point>& points, Ink ink);
  void dashed_line(const std::vector<Point>& points);
  /// Bars of equal width that touch, from `first_edge` to `last_edge`.
  void bars(double first_edge, double last_edge, const std::vector<double>& heights, Ink ink);
  /// `hint` appears under the pointer.
  void dot(Point point, Ink ink, std::string_view hint);
  /// A larger dot with a label beside it. One `below` keeps clear of another just above.
  void mark(Point point, Ink ink, std::string_view label, bool below = false);
  void vertical_rule(double x, std::string_view label);
  void horizontal_rule(double y, std::string_view label);
  void legend(std::string_view label, Ink ink);

  /// `description` is for screen readers. `height` is that of the plot in CSS pixels.
  Html draw(std::string_view description, int height) const;

 private:
  std::string path(const std::vector<Point>& points) const;
  Html grid() const;

  Axis x_;
  Axis y_;
  Html paths_;
  Html marks_;
  Html legend_;
};

}  // namespace mixtide::io::report
