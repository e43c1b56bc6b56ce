#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "data.hpp"

namespace mixtide::app {

/// Finds the rows of each label in one part of the data. It keeps a count for each label in each of a bounded
/// number of stretches, and nothing for a row.
class LabelIndex {
 public:
  /// Collective. `data` has labels, and outlives it.
  LabelIndex(engine::Context& context, const Data& data, Part part);
  /// At most.
  static std::uint64_t bytes(const Data& data, Part part);

  std::uint64_t rows(std::size_t label) const { return static_cast<std::uint64_t>(counts_of(label).back()); }
  /// Those rows in their order, with their weights, as one sample. This outlives it.
  std::unique_ptr<engine::Source> source(std::size_t label) const;

 private:
  class Cursor;
  class Rows;

  /// How many of the label's rows come before each stretch, and then how many there are.
  std::span<const std::int64_t> counts_of(std::size_t label) const {
    return std::span(counts_).subspan(label * (stretches_ + 1), stretches_ + 1);
  }
  std::uint64_t rows_before(std::size_t label, std::uint64_t row) const;

  const Data& data_;
  Part part_;
  const engine::Source& all_;
  std::uint64_t stretches_;
  std::uint64_t stretch_rows_;
  std::vector<std::int64_t> counts_;
};

}  // namespace mixtide::app
