#include <mixtide/engine/catalog.hpp>

#include <fmt/format.h>

#include <algorithm>

#include <mixtide/error.hpp>
#include <mixtide/limits.hpp>

namespace mixtide::engine {

Catalog::Catalog(std::size_t columns, ElementType type) : columns_(columns), type_(type) {
  if (columns > limits::columns) {
    throw Error(fmt::format("the data has {} columns, and the limit is {}; each row must be one observation",
                            columns, limits::columns));
  }
}

void Catalog::add(std::uint64_t rows_per_sample, std::uint64_t count) {
  if (count > limits::samples - samples()) {
    throw Error(fmt::format("the data has more than {} samples, which is the limit", limits::samples));
  }
  if (count > 0 && rows_per_sample > (limits::rows - rows()) / count) {
    throw Error(fmt::format("the data has more than {} rows, which is the limit", limits::rows));
  }
  if (columns_ == 0 && rows_per_sample > 0 && count > 0) throw Error("the data has rows but no columns");
  starts_.push_back({rows() + rows_per_sample * count, samples() + count});
}

std::size_t Catalog::entry_of_row(std::uint64_t row) const {
  return static_cast<std::size_t>(std::ranges::upper_bound(starts_, row, {}, &Start::row) - starts_.begin()) -
         1;
}

std::size_t Catalog::entry_of_sample(std::uint64_t sample) const {
  const auto next = std::ranges::upper_bound(starts_, sample, {}, &Start::sample);
  return static_cast<std::size_t>(next - starts_.begin()) - 1;
}

std::uint64_t Catalog::sample_length(std::size_t entry) const {
  return entry_rows(entry).size() / std::max<std::uint64_t>(entry_samples(entry).size(), 1);
}

Range Catalog::sample_rows(std::uint64_t sample) const {
  const std::size_t entry = entry_of_sample(sample);
  const std::uint64_t first = starts_[entry].row + (sample - starts_[entry].sample) * sample_length(entry);
  return {first, first + sample_length(entry)};
}

std::uint64_t Catalog::sample_of_row(std::uint64_t row) const {
  const std::size_t entry = entry_of_row(row);
  return starts_[entry].sample + (row - starts_[entry].row) / sample_length(entry);
}

}  // namespace mixtide::engine
