#include "array_reader.hpp"

#include <algorithm>

namespace mixtide::io {

void ArrayReader::open(File file, const ArrayPlace& place, std::size_t number) {
  const ArrayHeader& header = place.header;
  window_.reset();
  window_rows_ = {};
  number_ = number;
  header_ = header;
  decoder_.reset();
  file_ = std::move(file);
  if (header.offset != ArrayHeader::encoded) return;
  decoder_ = place.format->open(*file_, place);
  header_ = decoder_->header();
  if (header_.samples != header.samples || header_.length != header.length ||
      header_.columns != header.columns || header_.element != header.element ||
      header_.offset != header.offset || header_.linked_stamp != header.linked_stamp) {
    refuse_changed_file();
  }
}

void ArrayReader::read(engine::Range rows, engine::ElementType type, std::span<std::byte> out) {
  if (!decoder_) return read_plain(rows, type, out);
  const std::size_t out_row_bytes = header_.columns * engine::element_bytes(type);
  const bool banded = header_.repeats > 1 && cache_.band().capacity() > 0;
  for (engine::Range rest = rows; rest.size() > 0;) {
    std::byte* target = &out[(rest.first - rows.first) * out_row_bytes];
    rest.first += banded ? read_from_band(rest, type, target) : read_from_window(rest, type, target);
  }
}

void ArrayReader::require_unchanged() const {
  if (file_ && file_->changed()) refuse_changed_file();
}

void ArrayReader::read_plain(engine::Range rows, engine::ElementType type, std::span<std::byte> out) {
  if (!file_) throw Error("it is not open");
  const std::uint64_t offset = header_.offset + rows.first * header_.row_bytes();
  const std::size_t size = header_.element.bytes();
  const std::size_t total = rows.size() * header_.columns;
  if (header_.element.is(type)) return file_->read(offset, out.first(total * size));
  buffer_.resize(buffer_bytes);
  for (std::size_t done = 0; done < total;) {
    const std::size_t count = std::min(total - done, buffer_bytes / size);
    file_->read(offset + done * size, std::span(buffer_).first(count * size));
    convert(header_.element, buffer_.data(), count, type, &out[done * engine::element_bytes(type)]);
    done += count;
  }
}

std::uint64_t ArrayReader::read_from_window(engine::Range rows, engine::ElementType type, std::byte* out) {
  if (!window_rows_.contains(rows.first)) {
    const Window window = header_.window_of(rows.first);
    window_rows_ = {};
    window_ = cache_.window(number_, header_.rows_of(window).first);
    window_values_ = window_->fill(*decoder_, window);
    window_rows_ = header_.rows_of(window);
  }
  const std::uint64_t count = std::min(rows.end, window_rows_.end) - rows.first;
  convert(header_.element, &window_values_[(rows.first - window_rows_.first) * header_.row_bytes()],
          count * header_.columns, type, out);
  return count;
}

std::uint64_t ArrayReader::read_from_band(engine::Range rows, engine::ElementType type, std::byte* out) {
  ArrayHeader wide = header_;
  wide.limit_windows(cache_.band().capacity());
  const Window window = wide.window_of(rows.first);
  const engine::Range held = wide.rows_of(window);
  const std::uint64_t count = std::min(rows.end, held.end) - rows.first;
  const Band::Visit visit(cache_.band(), number_, held, count);
  const std::span<const std::byte> values = visit.window().fill(*decoder_, window);
  convert(header_.element, &values[(rows.first - held.first) * header_.row_bytes()], count * header_.columns,
          type, out);
  return count;
}

void SteadyReader::read(std::size_t number, const std::function<ArrayPlace()>& locate, engine::Range rows,
                        engine::ElementType type, std::span<std::byte> out) {
  const auto attempt = [&](bool again) {
    if (again || number_ != number) open(number, locate());
    try {
      array_.read(rows, type, out);
    } catch (const Error&) {
      array_.require_unchanged();
      throw;
    }
    array_.require_unchanged();
  };
  retries_.run([&] { return locate().file.string(); }, std::cref(attempt));
}

void SteadyReader::open(std::size_t number, const ArrayPlace& place) {
  number_.reset();
  try {
    File file = open_data(place.file);
    if (file.stamp() != place.stamp) refuse_changed_file();
    array_.open(std::move(file), place, number);
  } catch (const Error& error) {
    throw StorageError(error.what());  // The scan could open it.
  }
  number_ = number;
}

}  // namespace mixtide::io
