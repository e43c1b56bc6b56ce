#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include <mixtide/engine/block.hpp>
#include <mixtide/engine/source.hpp>

namespace mixtide::engine {
namespace {

class ArrayReader : public Reader {
 public:
  ArrayReader(const ArrayView& array, ElementType wanted) : array_(array), wanted_(wanted) {}

  void read(std::size_t /*entry*/, Range rows, std::span<std::byte> out) override {
    if (array_.type == wanted_) return copy(rows, out);
    std::vector<float> narrow(rows.size() * array_.columns);  // Another rank holds float64.
    copy(rows, std::as_writable_bytes(std::span(narrow)));
    std::ranges::copy(narrow, reinterpret_cast<double*>(out.data()));
  }

 private:
  void copy(Range rows, std::span<std::byte> out) const {
    const std::size_t row_bytes = array_.columns * element_bytes(array_.type);
    if (array_.fetch != nullptr) return (*array_.fetch)(rows.first, out.first(rows.size() * row_bytes));
    std::memcpy(out.data(), static_cast<const std::byte*>(array_.data) + rows.first * row_bytes,
                rows.size() * row_bytes);
  }

  ArrayView array_;
  ElementType wanted_;
};

class ArraySource : public Source {
 public:
  ArraySource(const ArrayView& mine, Catalog catalog, std::optional<Range> local_rows)
      : mine_(mine), catalog_(std::move(catalog)), local_rows_(local_rows) {}

  const Catalog& catalog() const override { return catalog_; }
  std::unique_ptr<Reader> open() const override {
    return std::make_unique<ArrayReader>(mine_, catalog_.type());
  }
  std::string describe(std::size_t entry) const override {
    return catalog_.entries() > 1 ? fmt::format("the array of rank {}", entry) : "the array";
  }
  std::string key(std::uint64_t sample) const override { return std::to_string(sample); }
  Needs needs() const override {
    const std::size_t narrow_rows = mine_.type != catalog_.type() ? default_block_rows(mine_.columns) : 0;
    return {{"rows being fetched", mine_.fetch_bytes, narrow_rows * mine_.columns * sizeof(float)}};
  }
  bool worth_caching() const override { return mine_.fetch != nullptr; }
  std::optional<Range> local_rows() const override { return local_rows_; }

 private:
  ArrayView mine_;
  Catalog catalog_;
  std::optional<Range> local_rows_;
};

/// Arrays without rows have no say in the width or the type.
Catalog catalog_of(const std::vector<ArrayView>& arrays) {
  const auto filled = std::ranges::find_if(arrays, [](const ArrayView& array) { return array.rows > 0; });
  const std::size_t model = filled == arrays.end() ? 0 : static_cast<std::size_t>(filled - arrays.begin());
  ElementType type = ElementType::float32;
  for (std::size_t rank = 0; rank < arrays.size(); ++rank) {
    const ArrayView& array = arrays[rank];
    if (array.rows == 0) continue;
    if ((array.data == nullptr && array.fetch == nullptr) || array.columns == 0)
      throw Error("an array has rows but no values");
    if (array.sample_rows > 0 && array.rows % array.sample_rows != 0)
      throw Error(
          fmt::format("an array's {} rows are not whole samples of {}", array.rows, array.sample_rows));
    if (array.columns != arrays[model].columns) {
      throw Error(fmt::format("the array of rank {} has {} columns, but that of rank {} has {}", rank,
                              array.columns, model, arrays[model].columns));
    }
    type = std::max(type, array.type);
  }
  Catalog catalog(arrays[model].columns, type);
  for (const ArrayView& array : arrays) {
    const bool cut = array.sample_rows > 0 && array.rows > 0;
    catalog.add(cut ? array.sample_rows : array.rows, cut ? array.rows / array.sample_rows : 1);
  }
  return catalog;
}

}  // namespace

std::unique_ptr<Source> make_array_source(const ArrayView& array) {
  return std::make_unique<ArraySource>(array, catalog_of({array}), std::nullopt);
}

std::unique_ptr<Source> make_local_array_source(Communicator& ranks, const ArrayView& mine) {
  Catalog catalog = catalog_of(ranks.gather(mine));
  const Range local_rows = catalog.entry_rows(static_cast<std::size_t>(ranks.rank()));
  return std::make_unique<ArraySource>(mine, std::move(catalog), local_rows);
}

}  // namespace mixtide::engine
