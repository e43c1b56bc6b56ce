#include "matrix.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "text_numbers.hpp"

namespace mixtide::io::kaldi {
namespace {

using Form = StoredMatrix::Form;

constexpr std::string_view row_ends = "\n;";
constexpr std::string_view between_values = " \t\r\n;";
constexpr std::string_view value_ends = " \t\r\n;]";
constexpr std::size_t quartile_bytes = 4 * sizeof(std::uint16_t);

[[noreturn]] void refuse_at(std::uint64_t offset, const std::string& cause) {
  throw Error(fmt::format("it is damaged at byte {}: {}", offset, cause));
}

/// A size outside a compressed header follows a byte that gives its width.
std::uint64_t read_size(Cursor& cursor, bool with_width) {
  const std::uint64_t offset = cursor.offset();
  const bool framed = !with_width || cursor.number<std::uint8_t>() == sizeof(std::int32_t);
  const auto size = cursor.number<std::int32_t>();
  if (!framed || size < 0) refuse_at(offset, "a matrix has an impossible size");
  return static_cast<std::uint64_t>(size);
}

std::size_t stored_value_bytes(const StoredMatrix& matrix) {
  return matrix.form == Form::plain ? matrix.element.bytes() : matrix.form == Form::two_bytes ? 2 : 1;
}

StoredMatrix pass_binary(Cursor& cursor) {
  StoredMatrix matrix{.element = {Element::Kind::float32}};
  if (cursor.peek() == sizeof(std::int32_t)) {
    throw Error("it holds integers, as alignments and posteriors do, not a matrix of features");
  }
  const std::string type(cursor.word(" "));
  cursor.take(1);
  if (type == "FM" || type == "DM" || type == "FV" || type == "DV") {
    matrix.element = *Element::of('f', type[0] == 'F' ? 4 : 8, false);
    matrix.is_vector = type[1] == 'V';
    matrix.rows = read_size(cursor, true);
    matrix.columns = matrix.is_vector ? 1 : read_size(cursor, true);
  } else if (type == "CM" || type == "CM2" || type == "CM3") {
    matrix.form = type == "CM" ? Form::quartiles : type == "CM2" ? Form::two_bytes : Form::one_byte;
    matrix.least = cursor.number<float>();
    matrix.range = cursor.number<float>();
    matrix.rows = read_size(cursor, false);
    matrix.columns = read_size(cursor, false);
  } else {
    throw Error(fmt::format("it holds the Kaldi object {}, not a matrix of features", excerpt(type)));
  }
  matrix.start = cursor.offset();
  // No file is so large, and the product below cannot overflow.
  if (matrix.rows * matrix.columns > std::uint64_t{1} << 56)
    refuse_at(matrix.start, "a matrix has an impossible size");
  const std::uint64_t bytes = matrix.columns * (matrix.rows * stored_value_bytes(matrix) +
                                                (matrix.form == Form::quartiles ? quartile_bytes : 0));
  cursor.file().require_bytes(matrix.start, bytes);
  cursor.seek(matrix.start + bytes);
  // Kaldi writes an empty compressed matrix with four bytes more than it reads.
  if (matrix.form == Form::quartiles && matrix.columns == 0) cursor.accept(std::string_view("\0\0\0\0", 4));
  return matrix;
}

std::size_t significant_digits(std::string_view word) {
  std::size_t count = 0;
  for (const char c : word) {
    if (c == 'e' || c == 'E') break;
    count += c >= (count == 0 ? '1' : '0') && c <= '9' ? 1 : 0;
  }
  return count;
}

/// A vector stays on the line of its opening bracket, unless line ends are among the `blanks`.
StoredMatrix pass_text(Cursor& cursor, const std::function<void()>& heartbeat,
                       std::string_view blanks = " \t\r") {
  cursor.skip(white_space);
  if (!cursor.accept("[")) {
    throw Error(fmt::format("no Kaldi matrix begins at byte {}, where it has {}", cursor.offset(),
                            excerpt(cursor.ahead(16).substr(0, 16))));
  }
  StoredMatrix matrix{
      .form = Form::text, .element = {Element::Kind::float32}, .is_vector = true, .start = cursor.offset()};
  std::uint64_t in_row = 0;
  for (std::uint64_t steps = 1;; ++steps) {
    if (steps % (1 << 20) == 0) heartbeat();
    cursor.skip(blanks);
    const int next = cursor.peek();
    if (next == Cursor::end_of_file) throw Error("it is truncated: a matrix lacks its closing bracket");
    if (next != ']' && row_ends.find(static_cast<char>(next)) == std::string_view::npos) {
      // Kaldi's features are float32, which nine digits pin down.
      if (significant_digits(cursor.word(value_ends)) > 9) matrix.element = {Element::Kind::float64};
      ++in_row;
      continue;
    }
    if (in_row > 0 && matrix.rows++ == 0) matrix.columns = in_row;
    if (in_row > 0 && in_row != matrix.columns) {
      refuse_at(cursor.offset(), fmt::format("row {} of a matrix has {} values, but its first has {}",
                                             matrix.rows, in_row, matrix.columns));
    }
    in_row = 0;
    cursor.take(1);
    if (next == ']') break;
    matrix.is_vector = false;
  }
  if (matrix.is_vector) std::swap(matrix.rows, matrix.columns);
  return matrix;
}

template <class Value>
void put_value(Value value, std::byte* out, std::uint64_t index) {
  std::memcpy(out + index * sizeof value, &value, sizeof value);
}

/// The codes 0, 64, 192 and 255 stand for the column's least value, its outer quartiles and its greatest.
/// Here and below, each step is rounded as in Kaldi.
float between_quartiles(const std::array<float, 4>& marks, int code) {
  constexpr std::array<int, 4> codes{0, 64, 192, 255};
  constexpr std::array<double, 3> steps{1 / 64.0, 1 / 128.0, 1 / 63.0};
  const std::size_t i = (code > codes[1] ? 1 : 0) + (code > codes[2] ? 1 : 0);
  const float rise = (marks[i + 1] - marks[i]) * static_cast<float>(code - codes[i]);
  return static_cast<float>(marks[i] + rise * steps[i]);
}

}  // namespace

StoredMatrix pass_matrix(Cursor& cursor, bool binary, const std::function<void()>& heartbeat) {
  return binary ? pass_binary(cursor) : pass_text(cursor, heartbeat);
}

StoredMatrix pass_triangle(Cursor& cursor, bool binary, std::uint64_t size) {
  const std::uint64_t offset = cursor.offset();
  const std::uint64_t values = size * (size + 1) / 2;
  if (!binary) {
    const StoredMatrix triangle = pass_text(
        cursor, [] {}, between_values);
    if (triangle.rows == values) return triangle;
    refuse_at(offset,
              fmt::format("a triangle of {} rows has {} values, not {}", size, triangle.rows, values));
  }
  const bool single = cursor.accept("FP ");
  if (!single && !cursor.accept("DP ")) refuse_at(offset, "no symmetric matrix begins there");
  if (const std::uint64_t stored = read_size(cursor, true); stored != size)
    refuse_at(offset, fmt::format("a symmetric matrix has {} rows, not {}", stored, size));
  const StoredMatrix triangle{.element = *Element::of('f', single ? 4 : 8, false),
                              .is_vector = true,
                              .rows = values,
                              .columns = 1,
                              .start = cursor.offset()};
  cursor.file().require_bytes(triangle.start, values * triangle.element.bytes());
  cursor.seek(triangle.start + values * triangle.element.bytes());
  return triangle;
}

void MatrixReader::read(engine::Range rows, engine::Range columns, std::byte* out) {
  if (matrix_.form == Form::text) return read_text(rows, columns, out);
  if (matrix_.form == Form::quartiles) return read_quartiles(rows, columns, out);
  const std::size_t size = stored_value_bytes(matrix_);
  const auto step = static_cast<float>(matrix_.range * (size == 2 ? 1 / 65535.0 : 1 / 255.0));
  for (std::uint64_t row = rows.first; row < rows.end;
       ++row, out += columns.size() * matrix_.element.bytes()) {
    cursor_.seek(matrix_.start + (row * matrix_.columns + columns.first) * size);
    const char* stored = cursor_.take(columns.size() * size);
    if (matrix_.form == Form::plain) {
      std::memcpy(out, stored, columns.size() * size);
      continue;
    }
    for (std::uint64_t i = 0; i < columns.size(); ++i) {
      const float code =
          size == 2 ? stored_number<std::uint16_t>(stored + 2 * i) : stored_number<std::uint8_t>(stored + i);
      put_value(matrix_.least + code * step, out, i);
    }
  }
}

/// The quartiles of all columns come first, and then the codes, column by column.
void MatrixReader::read_quartiles(engine::Range rows, engine::Range columns, std::byte* out) {
  cursor_.seek(matrix_.start + columns.first * quartile_bytes);
  const std::uint64_t all_bytes = matrix_.columns * (quartile_bytes + matrix_.rows);
  if (all_bytes <= Cursor::buffer_bytes) cursor_.ahead(all_bytes);
  const std::string quartiles(cursor_.take(columns.size() * quartile_bytes), columns.size() * quartile_bytes);
  const float step = matrix_.range * static_cast<float>(1 / 65535.0);
  for (std::uint64_t i = 0; i < columns.size(); ++i) {
    std::array<float, 4> marks{};
    for (std::size_t mark = 0; mark < marks.size(); ++mark) {
      const float code = stored_number<std::uint16_t>(&quartiles[i * quartile_bytes + 2 * mark]);
      marks[mark] = matrix_.least + step * code;
    }
    cursor_.seek(matrix_.start + matrix_.columns * quartile_bytes + (columns.first + i) * matrix_.rows +
                 rows.first);
    const char* codes = cursor_.take(rows.size());
    for (std::uint64_t row = 0; row < rows.size(); ++row) {
      put_value(between_quartiles(marks, static_cast<unsigned char>(codes[row])), out,
                row * columns.size() + i);
    }
  }
}

void MatrixReader::read_text(engine::Range rows, engine::Range columns, std::byte* out) {
  std::uint64_t next = std::exchange(text_values_, UINT64_MAX);  // After a failure it starts afresh.
  if (next > rows.first * matrix_.columns) {
    cursor_.seek(matrix_.start);
    next = 0;
  }
  for (std::uint64_t written = 0; next < rows.end * matrix_.columns; ++next) {
    cursor_.skip(between_values);
    const std::string_view word = cursor_.word(value_ends);
    if (next < rows.first * matrix_.columns || !columns.contains(next % matrix_.columns)) continue;
    const std::optional<double> value = parse_decimal(word);
    if (!value) refuse_at(cursor_.offset() - word.size(), excerpt(word) + " is not a number");
    if (matrix_.element.fits_float32()) {
      put_value(static_cast<float>(*value), out, written++);
    } else {
      put_value(*value, out, written++);
    }
  }
  text_values_ = next;
}

}  // namespace mixtide::io::kaldi
