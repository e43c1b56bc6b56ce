#include <mixtide/engine/checked_read.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include <mixtide/engine/block.hpp>
#include <mixtide/engine/stall.hpp>
#include <mixtide/limits.hpp>

#include "wide_loops.hpp"

namespace mixtide::engine {
namespace {

bool usable(float value) { return std::fabs(value) <= std::numeric_limits<float>::max(); }
bool usable(double value) { return std::fabs(value) <= limits::magnitude; }

MIXTIDE_WIDE_LOOPS bool all_usable(const float* values, std::size_t count) {
  std::int32_t bad = 0;
  for (std::size_t i = 0; i < count; ++i) bad += usable(values[i]) ? 0 : 1;
  return bad == 0;
}

MIXTIDE_WIDE_LOOPS bool all_usable(const double* values, std::size_t count) {
  std::int64_t bad = 0;
  for (std::size_t i = 0; i < count; ++i) bad += usable(values[i]) ? 0 : 1;
  return bad == 0;
}

[[noreturn]] void refuse_value(const Source& source, std::size_t entry, std::uint64_t row, std::size_t column,
                               double value) {
  const Catalog& catalog = source.catalog();
  std::string place = fmt::format("row {}", row);
  if (catalog.entry_samples(entry).size() > 1) {
    const std::uint64_t length = catalog.sample_length(entry);
    place = fmt::format("sample {}, row {}", row / length, row % length);
  }
  std::string fault = fmt::format("{:g}, beyond the limit of {:g}", value, limits::magnitude);
  if (!std::isfinite(value)) fault = std::isnan(value) ? "NaN" : "infinite";
  throw Error(
      fmt::format("{}: {}, column {} (counted from 0) is {}. Repair the value or leave this sample out; "
                  "--on-error skip does that for files.",
                  source.describe(entry), place, column, fault));
}

/// `rows` are counted from the entry's start.
void check_values(const Source& source, std::size_t entry, Range rows, const std::byte* data) {
  const std::size_t columns = source.catalog().columns();
  Block{.type = source.catalog().type(), .data = data}.visit([&](const auto* values) {
    const std::size_t count = rows.size() * columns;
    if (all_usable(values, count)) return;
    const auto* bad = std::find_if(values, values + count, [](auto value) { return !usable(value); });
    const auto index = static_cast<std::size_t>(bad - values);
    refuse_value(source, entry, rows.first + index / columns, index % columns, *bad);
  });
}

}  // namespace

void read_checked(const Source& source, Reader& reader, std::size_t entry, Range rows,
                  std::span<std::byte> out) {
  const Vigil vigil([&source, entry] { return "reading " + source.describe(entry); });
  reader.read(entry, rows, out);
  check_values(source, entry, rows, out.data());
}

}  // namespace mixtide::engine
