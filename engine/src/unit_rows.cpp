#include <mixtide/engine/unit_rows.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include <mixtide/engine/checked_read.hpp>

#include <mixtide/engine/wide_loops.hpp>
#include "widening.hpp"

namespace mixtide::engine {
namespace {

MIXTIDE_WIDE_LOOPS double squared_length_of(const double* values, std::size_t count) {
  std::array<double, 8> lanes{};
  const std::size_t whole = count - count % lanes.size();
  for (std::size_t i = 0; i < whole; i += lanes.size()) {
    for (std::size_t lane = 0; lane < lanes.size(); ++lane)
      lanes[lane] += values[i + lane] * values[i + lane];
  }
  for (std::size_t i = whole; i < count; ++i) lanes[i - whole] += values[i] * values[i];
  return std::accumulate(lanes.begin(), lanes.end(), 0.0);
}

class UnitRowReader : public CheckedReader {
 public:
  explicit UnitRowReader(const Source& base) : base_(base), reader_(base.open()) {}

  void read(std::size_t entry, Range rows, std::span<std::byte> out) override {
    const std::span<double> values = read_widened(
        base_.catalog().type(), out, [&](auto bytes) { read_checked(base_, *reader_, entry, rows, bytes); });
    const std::size_t columns = base_.catalog().columns();
    for (std::size_t i = 0; i < rows.size(); ++i) scale_to_unit_length(values.subspan(i * columns, columns));
  }

 private:
  const Source& base_;
  std::unique_ptr<Reader> reader_;
};

class UnitRows : public WidenedSource {
 public:
  using WidenedSource::WidenedSource;
  std::unique_ptr<Reader> open() const override { return std::make_unique<UnitRowReader>(base()); }
  bool worth_caching() const override { return true; }
};

}  // namespace

bool scale_to_unit_length(std::span<double> values) {
  double square = squared_length_of(values.data(), values.size());
  if (square < 0x1p-900) {  // Squares may have underflowed.
    if (std::ranges::all_of(values, [](double value) { return value == 0; })) return false;
    for (double& value : values) value *= 0x1p600;
    square = squared_length_of(values.data(), values.size());
  }
  const double length = std::sqrt(square);
  for (double& value : values) value /= length;
  return true;
}

std::unique_ptr<Source> make_unit_rows(const Source& base) { return std::make_unique<UnitRows>(base); }

bool has_unit_rows(const Source& source) { return dynamic_cast<const UnitRows*>(&source) != nullptr; }

}  // namespace mixtide::engine
