#include "array_reader.hpp"

#include <algorithm>

namespace mixtide::io {
namespace {

[[noreturn]] void refuse_changed_file() {
  throw StorageError("it has changed since its header was read; run again once nothing writes to it");
}

}  // namespace

std::shared_ptr<WindowCache::Slot> WindowCache::slot(std::size_t array, std::uint64_t first_row) {
  const std::lock_guard lock(mutex_);
  std::erase_if(slots_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Slot>& known = slots_[{array, first_row}];
  std::shared_ptr<Slot> slot = known.lock();
  if (!slot) known = slot = std::make_shared<Slot>();
  return slot;
}

void ArrayReader::open(File file, const Format& format, const std::string& name, const ArrayHeader& header,
                       std::size_t number) {
  window_.reset();
  window_rows_ = {};
  number_ = number;
  header_ = header;
  decoder_.reset();
  file_ = std::move(file);
  if (header.offset != ArrayHeader::encoded) return;
  decoder_ = format.open(*file_, name);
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
  for (std::uint64_t row = rows.first; row < rows.end;) {
    if (!window_rows_.contains(row)) move_window_to(row);
    const std::uint64_t count = std::min(rows.end, window_rows_.end) - row;
    convert(header_.element, &window_->values[(row - window_rows_.first) * header_.row_bytes()],
            count * header_.columns, type, &out[(row - rows.first) * out_row_bytes]);
    row += count;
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

void ArrayReader::move_window_to(std::uint64_t row) {
  const Window window = header_.window_of(row);
  const std::uint64_t first = window.samples.first * header_.length + window.rows.first;
  const std::uint64_t count = window.samples.size() * window.rows.size();
  window_rows_ = {};
  window_ = cache_.slot(number_, first);
  const std::lock_guard lock(window_->filling);
  if (window_->values.empty()) {
    engine::Bytes values(count * header_.row_bytes());
    decoder_->decode(window, values);
    window_->values = std::move(values);
  }
  window_rows_ = {first, first + count};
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
    File file(place.file);
    if (file.stamp() != place.stamp) refuse_changed_file();
    array_.open(std::move(file), *place.format, place.name, place.header, number);
  } catch (const Error& error) {
    throw StorageError(error.what());  // The scan could open it.
  }
  number_ = number;
}

}  // namespace mixtide::io
