#include <mixtide/engine/checked_read.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include <mixtide/engine/block.hpp>
#include <mixtide/engine/stall.hpp>
#include <mixtide/limits.hpp>

#include <mixtide/engine/wide_loops.hpp>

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

}  // namespace

void refuse_value(const Source& source, std::size_t entry, std::uint64_t row, std::size_t column,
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

std::optional<BadValue> first_bad_value(ElementType type, std::span<const std::byte> values) {
  const std::size_t count = values.size() / element_bytes(type);
  return Block{.type = type, .data = values.data()}.visit([&](const auto* first) -> std::optional<BadValue> {
    if (all_usable(first, count)) return std::nullopt;
    const auto* bad = std::find_if(first, first + count, [](auto value) { return !usable(value); });
    return BadValue{static_cast<std::size_t>(bad - first), *bad};
  });
}

void read_checked(const Source& source, Reader& reader, std::size_t entry, Range rows,
                  std::span<std::byte> out) {
  if (dynamic_cast<CheckedReader*>(&reader) != nullptr) return reader.read(entry, rows, out);
  const Vigil vigil([&source, entry] { return "reading " + source.describe(entry); });
  reader.read(entry, rows, out);
  const Catalog& catalog = source.catalog();
  if (const auto bad = first_bad_value(catalog.type(), out.first(rows.size() * catalog.row_bytes()))) {
    refuse_value(source, entry, rows.first + bad->index / catalog.columns(), bad->index % catalog.columns(),
                 bad->value);
  }
}

}  // namespace mixtide::engine
