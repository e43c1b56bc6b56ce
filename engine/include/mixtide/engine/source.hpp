#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include <mixtide/engine/budget.hpp>
#include <mixtide/engine/catalog.hpp>
#include <mixtide/engine/communicator.hpp>

namespace mixtide::engine {

/// Reads for one thread at a time, and may keep its last file open. Readers of a source work side by side.
class Reader {
 public:
  virtual ~Reader() = default;
  /// Decodes `rows` of an entry, counted from its start, into `out`: row-major, dense, in the catalog's
  /// element type. Throws an Error that names the file. The engine checks the values.
  virtual void read(std::size_t entry, Range rows, std::span<std::byte> out) = 0;
};

/// Rows that can be read on demand. Thread-safe.
class Source {
 public:
  virtual ~Source() = default;
  virtual const Catalog& catalog() const = 0;
  virtual std::unique_ptr<Reader> open() const = 0;

  /// Names an entry in messages: the file, and the array within it.
  virtual std::string describe(std::size_t entry) const = 0;
  /// Names a sample in outputs.
  virtual std::string key(std::uint64_t sample) const = 0;

  /// The catalog and, per thread, what one Reader may hold.
  virtual Needs needs() const = 0;
  /// False if reading is as cheap as a cache would be.
  virtual bool worth_caching() const { return true; }
  /// The rows this rank can read, if it cannot read all. The ranks' ranges follow one another, in whole
  /// samples.
  virtual std::optional<Range> local_rows() const { return std::nullopt; }
  /// Null, or one column with the weight of each row.
  virtual const Source* weights() const { return nullptr; }
};

/// A dense row-major array that the caller keeps alive and unchanged.
struct ArrayView {
  const void* data = nullptr;
  ElementType type = ElementType::float64;
  std::uint64_t rows = 0;
  std::size_t columns = 0;
  std::uint64_t sample_rows = 0;  ///< Unless 0, it holds samples of this length.
  /// In place of `data`: fills the bytes with whole rows from the given one on, and holds `fetch_bytes`.
  const std::function<void(std::uint64_t, std::span<std::byte>)>* fetch = nullptr;
  std::uint64_t fetch_bytes = 0;
};

/// One entry, which every rank holds whole.
std::unique_ptr<Source> make_array_source(const ArrayView& array);

/// Collective. One entry per rank, which only that rank holds.
std::unique_ptr<Source> make_local_array_source(Communicator& ranks, const ArrayView& mine);

}  // namespace mixtide::engine
