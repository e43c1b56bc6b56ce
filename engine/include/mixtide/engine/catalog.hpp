#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace mixtide::engine {

/// How rows are held in memory: float32 where that loses nothing, else float64. Results do not depend on it.
enum class ElementType : std::uint8_t { float32, float64 };

constexpr std::size_t element_bytes(ElementType type) { return type == ElementType::float32 ? 4 : 8; }

/// From `first` up to, not including, `end`.
struct Range {
  std::uint64_t first = 0;
  std::uint64_t end = 0;

  std::uint64_t size() const { return end - first; }
  bool contains(std::uint64_t index) const { return first <= index && index < end; }
  bool operator==(const Range&) const = default;
};

/// The shape of the data, in 16 bytes an entry. An entry is one stored array: a sample, or for a 3-D array
/// many samples of equal length. Rows and samples are numbered through all entries.
class Catalog {
 public:
  Catalog() = default;
  /// Throws Error past limits::columns.
  Catalog(std::size_t columns, ElementType type);

  /// Throws Error past limits::rows or limits::samples, and for rows without columns.
  void add(std::uint64_t rows_per_sample, std::uint64_t samples = 1);
  void reserve(std::size_t entries) { starts_.reserve(entries + 1); }

  std::size_t columns() const { return columns_; }
  ElementType type() const { return type_; }
  std::size_t row_bytes() const { return columns_ * element_bytes(type_); }
  std::size_t entries() const { return starts_.size() - 1; }
  std::uint64_t rows() const { return starts_.back().row; }
  std::uint64_t samples() const { return starts_.back().sample; }

  Range entry_rows(std::size_t entry) const { return {starts_[entry].row, starts_[entry + 1].row}; }
  Range entry_samples(std::size_t entry) const { return {starts_[entry].sample, starts_[entry + 1].sample}; }
  /// Rows in each sample of the entry.
  std::uint64_t sample_length(std::size_t entry) const;
  Range sample_rows(std::uint64_t sample) const;
  std::size_t entry_of_row(std::uint64_t row) const;
  std::size_t entry_of_sample(std::uint64_t sample) const;
  std::uint64_t sample_of_row(std::uint64_t row) const;

  std::uint64_t bytes() const { return starts_.capacity() * sizeof(Start); }

 private:
  struct Start {
    std::uint64_t row = 0;
    std::uint64_t sample = 0;
  };
  std::size_t columns_ = 0;
  ElementType type_ = ElementType::float64;
  std::vector<Start> starts_{Start{}};
};

}  // namespace mixtide::engine
