#include <mixtide/engine/row_picker.hpp>

#include <algorithm>
#include <cstring>

#include <mixtide/engine/checked_read.hpp>
#include <mixtide/engine/stall.hpp>

namespace mixtide::engine {
namespace {

/// Reading through a gap of this many bytes costs about as much as another call.
constexpr std::size_t widest_gap = 1 << 15;

/// So few that they stay in a core's cache until they are picked from.
std::size_t rows_in_a_read(const Catalog& catalog) {
  return std::max<std::size_t>((1 << 18) / catalog.row_bytes(), 1);
}

}  // namespace

std::uint64_t RowPicker::bytes(const Catalog& catalog) {
  return rows_in_a_read(catalog) * catalog.row_bytes() + 2 * catalog.columns() * sizeof(Stretch);
}

RowPicker::RowPicker(const Source& source, std::span<const std::size_t> columns)
    : source_(source), columns_(columns), reader_(source.open()) {
  const std::size_t size = element_bytes(source.catalog().type());
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (i == 0 || columns[i] != columns[i - 1] + 1) stretches_.push_back({columns[i] * size});
    stretches_.back().bytes += size;
  }
}

void RowPicker::read(std::span<const std::uint64_t> rows, std::span<std::byte> out) {
  const Catalog& catalog = source_.catalog();
  const std::size_t out_row_bytes = columns_.size() * element_bytes(catalog.type());
  const std::uint64_t longest_step = widest_gap / catalog.row_bytes() + 1;
  while (!rows.empty()) {
    const std::size_t entry = catalog.entry_of_row(rows[0]);
    const std::uint64_t end = std::min(catalog.entry_rows(entry).end, rows[0] + rows_in_a_read(catalog));
    std::size_t count = 1;
    while (count < rows.size() && rows[count] < end && rows[count] - rows[count - 1] <= longest_step) ++count;
    read_together(entry, rows.first(count), out.first(count * out_row_bytes));
    rows = rows.subspan(count);
    out = out.subspan(count * out_row_bytes);
  }
}

void RowPicker::read_together(std::size_t entry, std::span<const std::uint64_t> rows,
                              std::span<std::byte> out) {
  const Vigil vigil([this, entry] { return "reading " + source_.describe(entry); });
  const Catalog& catalog = source_.catalog();
  const std::size_t row_bytes = catalog.row_bytes();
  const std::uint64_t start = catalog.entry_rows(entry).first;
  const Range spanned{rows.front() - start, rows.back() + 1 - start};
  if (stretches_[0].bytes == row_bytes && spanned.size() == rows.size() &&
      std::ranges::adjacent_find(rows) == rows.end()) {
    reader_->read(entry, spanned, out);
  } else {
    buffer_.resize(rows_in_a_read(catalog) * row_bytes);
    reader_->read(entry, spanned, std::span(buffer_).first(spanned.size() * row_bytes));
    std::byte* next = out.data();
    for (const std::uint64_t row : rows) {
      for (const Stretch& stretch : stretches_) {
        std::memcpy(next, &buffer_[(row - rows.front()) * row_bytes + stretch.offset], stretch.bytes);
        next += stretch.bytes;
      }
    }
  }
  if (const std::optional<BadValue> bad = first_bad_value(catalog.type(), out)) {
    refuse_value(source_, entry, rows[bad->index / columns_.size()] - start,
                 columns_[bad->index % columns_.size()], bad->value);
  }
}

}  // namespace mixtide::engine
