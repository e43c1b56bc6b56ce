#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <mixtide/engine/source.hpp>

namespace mixtide::engine {

/// Reads some columns of scattered rows, for one thread at a time. Rows that lie close together share a read,
/// and wider gaps are left unread.
class RowPicker {
 public:
  /// What it holds besides the source's Reader.
  static std::uint64_t bytes(const Catalog& catalog);

  /// The source and the columns outlive it.
  RowPicker(const Source& source, std::span<const std::size_t> columns);

  /// `rows` are numbered through the whole source, and do not descend. Checks the values that it picks, and
  /// no others, as read_checked() does.
  void read(std::span<const std::uint64_t> rows, std::span<std::byte> out);

 private:
  /// Neighbouring columns, as bytes of a source row.
  struct Stretch {
    std::size_t offset = 0;
    std::size_t bytes = 0;
  };

  void read_together(std::size_t entry, std::span<const std::uint64_t> rows, std::span<std::byte> out);

  const Source& source_;
  std::span<const std::size_t> columns_;
  std::vector<Stretch> stretches_;
  std::unique_ptr<Reader> reader_;
  Bytes buffer_;
};

}  // namespace mixtide::engine
