#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "cells.hpp"
#include "dialect.hpp"
#include "format.hpp"
#include "list_file.hpp"
#include "text.hpp"
#include "text_numbers.hpp"

namespace mixtide::io {
namespace table {
namespace {

constexpr std::array<std::string_view, 3> table_extensions = {".csv", ".tsv", ".txt"};
constexpr std::uint64_t table_window_bytes = 1 << 18;

/// What a decoder needs to begin at any window.
struct Index {
  Dialect dialect;
  std::vector<Lines::Place> windows;
  std::vector<std::uint64_t> used;  ///< The columns to check and convert, ascending.

  void transfer(engine::Archive& archive) { archive(dialect, windows, used); }
};

std::uint64_t rows_in_window(std::uint64_t columns) {
  return std::max<std::uint64_t>(table_window_bytes / sizeof(double) / std::max<std::uint64_t>(columns, 1),
                                 1);
}

ArrayHeader table_header(std::uint64_t rows, std::uint64_t columns) {
  ArrayHeader header = ArrayHeader::of(std::array{rows, columns}, {Element::Kind::float64});
  header.window_rows = rows_in_window(columns);
  header.decoder_bytes = 3 * Lines::longest;
  return header;
}

/// The lines that are rows, as cells.
class Rows {
 public:
  Rows(const File& file, const Dialect& dialect, Lines::Place start)
      : dialect_(dialect), lines_(file, start), cells_(dialect.separator) {}

  /// Null after the last.
  const std::vector<std::string_view>* next() {
    while (const auto line = lines_.next()) {
      if (*line == dialect_.header) continue;
      const std::vector<std::string_view>& cells = cells_.split(*line, most_cells);
      if (!cells.empty()) {
        passed_over_ += std::exchange(since_row_, 0);
        return &cells;
      }
      // Such a line may be a row whose values are all missing.
      if (dialect_.width == 1 || !trimmed(*line).empty()) ++since_row_;
    }
    return nullptr;
  }
  /// Comments and rows of empty cells that had a row after them.
  std::uint64_t passed_over() const { return passed_over_; }
  const Lines& lines() const { return lines_; }

 private:
  const Dialect& dialect_;
  Lines lines_;
  Cells cells_;
  std::uint64_t passed_over_ = 0;
  std::uint64_t since_row_ = 0;
};

/// Finds every fault of a table, without the cost of converting the usual numbers.
class RowCheck {
 public:
  RowCheck(const Opening& opening, std::span<const std::uint64_t> used) : opening_(opening), used_(used) {}

  void check(const std::vector<std::string_view>& cells, std::uint64_t line) {
    const Dialect& dialect = opening_.dialect;
    if (cells.size() != dialect.width) {
      throw Error(
          fmt::format("line {} has {} {}, but line {} has {}; {}", line, cells.size(),
                      cells.size() == 1 ? "cell" : "cells", opening_.width_line, dialect.width,
                      cells.size() < dialect.width ? "fill in what is missing or empty, or remove the line"
                      : dialect.separator == ','   ? "remove the rest, or look for a comma within a number"
                                                   : "remove the rest"));
    }
    for (const std::uint64_t column : used_) {
      const std::size_t i = dialect.index_cells + column;
      const std::string_view cell = cells[i];
      if (!is_usual(cell)) check_value(cell, line, i);
      if (point_line_ == 0 && cell.find('.') != std::string_view::npos) point_line_ = line;
    }
    if (point_line_ > 0 && comma_line_ > 0) {
      throw Error(
          fmt::format("line {} has a number with a point and line {} one with a comma; use one decimal mark, "
                      "and none between thousands",
                      point_line_, comma_line_));
    }
  }

  void finish() const {
    if (comma_line_ == 0 || commas_are_decimal_ || opening_.dialect.separator == ';') return;
    throw Error(
        fmt::format("line {}: the comma in {} may be a decimal mark or stand between thousands; save the "
                    "numbers with decimal points, and nothing between thousands",
                    comma_line_, comma_cell_));
  }

 private:
  /// Such as -1.5 or 2.5e-03.
  static bool is_usual(std::string_view cell) {
    std::size_t at = cell.starts_with('-') ? 1 : 0;
    const auto digits = [&](std::size_t most) {
      const std::size_t first = at;
      while (at < cell.size() && cell[at] >= '0' && cell[at] <= '9') ++at;
      return at > first && at - first <= most;
    };
    const auto accept = [&](char c) { return at < cell.size() && cell[at] == c && ++at > 0; };
    if (!digits(40) || (accept('.') && !digits(40))) return false;
    if (accept('e') && !((accept('-') || accept('+')) && digits(2))) return false;
    return at == cell.size();
  }

  void check_value(std::string_view cell, std::uint64_t line, std::size_t column) {
    const std::optional<double> value = parse_decimal(cell);
    if (!value || !std::isfinite(*value)) {
      const bool named = column < opening_.names.size() && !opening_.names[column].empty();
      const std::string place = fmt::format("line {}, cell {}{}", line, column + 1,
                                            named ? " (" + excerpt(opening_.names[column]) + ")" : "");
      if (cell.empty()) throw Error(place + " is empty; fill it in or remove the line");
      throw Error(fmt::format(
          "{} is {}, not a {}number; mend it, remove the line, or give --columns without {}", place,
          excerpt(cell), value ? "finite " : "plain ", column - opening_.dialect.index_cells));
    }
    const std::size_t comma = cell.find(',');
    if (comma == std::string_view::npos) return;
    if (comma_line_ == 0) {
      comma_line_ = line;
      comma_cell_ = excerpt(cell);
    }
    const double size = std::fabs(*value);
    commas_are_decimal_ = commas_are_decimal_ || cell.size() - comma != 4 || size < 1 || size >= 1000;
  }

  const Opening& opening_;
  std::span<const std::uint64_t> used_;
  std::uint64_t point_line_ = 0;  ///< The first with a decimal point.
  std::uint64_t comma_line_ = 0;
  std::string comma_cell_;
  bool commas_are_decimal_ = false;
};

std::vector<std::uint64_t> used_columns(std::span<const std::size_t> chosen, std::uint64_t columns) {
  std::vector<bool> is_used(columns, chosen.empty());
  for (const std::size_t column : chosen) {
    if (column < columns) is_used[column] = true;
  }
  std::vector<std::uint64_t> used;
  for (std::uint64_t column = 0; column < columns; ++column) {
    if (is_used[column]) used.push_back(column);
  }
  return used;
}

Description describe_table(const File& file, const Selection& selection) {
  selection.require_rows_as_stored();
  Opening opening = read_opening(file);
  Index index{opening.dialect};
  const std::uint64_t columns = index.dialect.width - index.dialect.index_cells;
  if (columns > limits::columns) {
    throw Error(fmt::format("line {} has more than the limit of {} columns; each row must be one observation",
                            opening.width_line, limits::columns));
  }
  Lines above(file);
  while (above.number() + 1 < opening.first_line && above.next()) continue;

  Rows rows(file, index.dialect, above.place());
  index.used = used_columns(selection.columns, columns);
  RowCheck check(opening, index.used);
  std::uint64_t count = 0;
  for (Lines::Place place = above.place(); const auto* cells = rows.next(); place = rows.lines().place()) {
    if (columns == 0) throw Error("its first lines hold no row of numbers; remove the text above the table");
    check.check(*cells, rows.lines().number());
    if (count++ % rows_in_window(columns) > 0) continue;
    index.windows.push_back(place);
    selection.heartbeat();
  }
  check.finish();

  if (rows.passed_over() > 0)
    opening.left_out.push_back(
        fmt::format("empty rows and comments among the numbers: {}", rows.passed_over()));
  Annex annex{.index = engine::to_bytes(index), .doubt = opening.doubt};
  if (!opening.names.empty())
    annex.column_names.assign(opening.names.end() - static_cast<std::ptrdiff_t>(columns),
                              opening.names.end());
  if (!opening.left_out.empty())
    annex.remark = fmt::format("left out: {}", fmt::join(opening.left_out, "; "));
  return {table_header(count, columns), std::move(annex)};
}

class TableDecoder : public Decoder {
 public:
  TableDecoder(const File& file, const ArrayPlace& place)
      : file_(file), header_(table_header(place.header.length, place.header.columns)) {
    engine::from_bytes(place.index, index_);
  }

  const ArrayHeader& header() const final { return header_; }

  void decode(const Window& window, std::span<std::byte> out) override {
    Rows rows(file_, index_.dialect, index_.windows.at(window.rows.first / header_.window_rows));
    for (std::byte* next = out.data(); next < out.data() + out.size(); next += header_.row_bytes()) {
      const auto* cells = rows.next();
      if (cells == nullptr || cells->size() != index_.dialect.width) refuse_changed_file();
      for (const std::uint64_t column : index_.used) {
        const std::optional<double> value = parse_decimal((*cells)[index_.dialect.index_cells + column]);
        if (!value) refuse_changed_file();
        std::memcpy(next + column * sizeof(double), &*value, sizeof(double));
      }
    }
  }

 private:
  const File& file_;
  ArrayHeader header_;
  Index index_;
};

}  // namespace
}  // namespace table

extern const Format table_format = {
    .name = "table",
    .title = "a table of numbers",
    .extensions = table::table_extensions,
    .recognises = [](const File& file) { return is_table(file, false); },
    .scan =
        [](const File& file, const Selection& selection, const Format::Found& found) {
          found("", [&] { return table::describe_table(file, selection); });
        },
    .open = [](const File& file, const ArrayPlace& place) -> std::unique_ptr<Decoder> {
      return std::make_unique<table::TableDecoder>(file, place);
    },
    .like_a_list = true};

}  // namespace mixtide::io
