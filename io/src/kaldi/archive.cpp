#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "array_choice.hpp"
#include "format.hpp"
#include "matrix.hpp"
#include "script.hpp"
#include "text_numbers.hpp"

namespace mixtide::io {
namespace kaldi {
namespace {

constexpr std::array<std::string_view, 1> archive_extensions = {".ark"};

/// Kaldi lets a range end so many rows late, since segments are timed in hundredths of a second.
constexpr std::uint64_t spare_rows = 3;

/// The values of a matrix that are one sample.
struct Sample {
  /// Moves the cursor past the matrix.
  Sample(Cursor& cursor, const Selection& selection) {
    const std::uint64_t position = cursor.offset();
    matrix = pass_matrix(cursor, cursor.accept(binary_mark), selection.heartbeat);
    const Part part(selection.part);
    rows = part.rows.value_or(engine::Range{0, matrix.rows});
    columns = part.columns.value_or(engine::Range{0, matrix.columns});
    if ((part.rows && (rows.first >= matrix.rows || rows.end > matrix.rows + spare_rows)) ||
        columns.end > matrix.columns) {
      throw Error(
          fmt::format("its range lies outside the matrix, which is {} x {}", matrix.rows, matrix.columns));
    }
    rows.end = std::min(rows.end, matrix.rows);
    as_row = matrix.is_vector && selection.feature_axis == 0 && rows.size() > 0;
    if (!matrix.is_vector) selection.require_rows_as_stored();
    header = ArrayHeader::of(
        as_row ? std::array<std::uint64_t, 2>{1, rows.size()} : std::array{rows.size(), columns.size()},
        matrix.element);
    header.position = position;
    if (matrix.form == StoredMatrix::Form::plain && columns.size() == matrix.columns) {
      header.offset = matrix.start + rows.first * matrix.columns * matrix.element.bytes();
    } else {
      header.plan_windows(1, 1, 0);
      header.decoder_bytes = 4 * Cursor::buffer_bytes;
    }
  }

  Description describe() const {
    if (!matrix.is_vector || as_row || rows.size() == 0) return header;
    return {header,
            {.remark = "it holds vectors, each read as one column; --feature-axis 0 makes each a row"}};
  }

  StoredMatrix matrix;
  engine::Range rows;
  engine::Range columns;
  bool as_row = false;
  ArrayHeader header;
};

class SampleDecoder : public Decoder {
 public:
  SampleDecoder(const File& file, const Sample& sample) : sample_(sample), reader_(file, sample.matrix) {}

  const ArrayHeader& header() const final { return sample_.header; }

  void decode(const Window& window, std::span<std::byte> out) override {
    const engine::Range rows{sample_.rows.first + window.rows.first, sample_.rows.first + window.rows.end};
    reader_.read(sample_.as_row ? sample_.rows : rows, sample_.columns, out.data());
  }

 private:
  Sample sample_;
  MatrixReader reader_;
};

bool begins_with_matrix(std::string_view text) {
  if (text.starts_with(binary_mark)) return true;
  const auto skip_blanks = [&] {
    text.remove_prefix(std::min(text.find_first_not_of(white_space), text.size()));
  };
  skip_blanks();
  if (text.size() < 2 || text[0] != '[' || white_space.find(text[1]) == std::string_view::npos) return false;
  text.remove_prefix(1);
  skip_blanks();
  return text.starts_with(']') || parse_decimal(text.substr(0, text.find_first_of(white_space)));
}

constexpr std::size_t opening_bytes = 1024;

bool is_archive(const File& file) {
  const std::string text = file.text(0, opening_bytes);
  if (begins_with_matrix(text)) return !text.starts_with(binary_mark) || text.find(' ') <= 5;
  const auto blank = std::ranges::find_if(text, [](unsigned char c) { return c <= ' '; });
  return blank != text.begin() && blank != text.end() && (*blank == ' ' || *blank == '\t') &&
         begins_with_matrix({blank + 1, text.end()});
}

void scan_archive(const File& file, const Selection& selection, const Format::Found& found) {
  const std::optional<std::uint64_t> offset = Part(selection.part).offset;
  Cursor cursor(file, offset.value_or(0));
  if (offset >= file.size()) {
    throw Error(fmt::format("it has only {} bytes, so it is truncated or the .scp is for another archive",
                            file.size()));
  }
  if (!selection.part.empty() || begins_with_matrix(cursor.ahead(opening_bytes))) {
    return found("", [&] { return Sample(cursor, selection).describe(); });
  }
  ArraySurvey keys;
  bool any = false;
  for (cursor.skip(white_space); cursor.peek() != Cursor::end_of_file; cursor.skip(white_space)) {
    selection.heartbeat();
    const std::uint64_t start = cursor.offset();
    std::string key = fmt::format("byte {}", start);
    std::optional<Sample> sample;
    try {
      key = cursor.word(white_space);
      cursor.take(1);
      sample.emplace(cursor, selection);
    } catch (const Stopped&) {
      throw;
    } catch (const Error& error) {
      // Nothing tells where the next entry begins.
      return found(key, [&]() -> Description {
        throw Error(fmt::format("from {} on, which leaves the last {} bytes unread: {}", excerpt(key),
                                file.size() - start, error.what()));
      });
    }
    keys.add(key);
    if (!selection.dataset.empty() && !matches_dataset(key, selection.dataset)) continue;
    found(key, [&] { return sample->describe(); });
    any = true;
  }
  if (!any) keys.refuse(selection.dataset);
}

std::unique_ptr<Decoder> open_sample(const File& file, const ArrayPlace& place) {
  Cursor cursor(file, place.header.position);
  return std::make_unique<SampleDecoder>(file, Sample(cursor, place.selection));
}

}  // namespace
}  // namespace kaldi

extern const Format kaldi_format = {.name = "kaldi",
                                    .title = "a Kaldi archive",
                                    .extensions = kaldi::archive_extensions,
                                    .recognises = kaldi::is_archive,
                                    .scan = kaldi::scan_archive,
                                    .open = kaldi::open_sample,
                                    .keyed = true};

}  // namespace mixtide::io
