#pragma once

#include <filesystem>
#include <memory>

#include <mixtide/engine/permuted_rows.hpp>
#include <mixtide/io/scratch_copy.hpp>

#include "../data.hpp"

namespace mixtide::app {

/// Where a rank gets rows in the order of a permutation. If its packets would cut deep into what must be
/// decoded together, all rows are first decoded once, into memory or onto a local disk. The rows are the same
/// anyway.
class ScatteredRows {
 public:
  /// Collective. `room` is the memory that a copy may take. The data outlives it.
  ScatteredRows(engine::Context& context, const Input& input, const Data& data,
                const engine::Dealing& dealing, const RunOptions& run, std::uint64_t room);

  /// For reading with so many deals at a time.
  engine::Needs needs(std::size_t deals) const;
  /// Collective. Makes the copy, if there is to be one.
  void prepare(engine::Context& context, std::size_t threads);
  engine::PermutedReader::Origin origin() const;

 private:
  enum class Place : std::uint8_t { source, memory, disk };

  std::uint64_t bytes() const { return data_.catalog().rows() * data_.catalog().row_bytes(); }
  std::uint64_t rows_to_copy_at_once() const { return (1 << 20) / data_.catalog().row_bytes(); }

  const Data& data_;
  const engine::Dealing& dealing_;
  std::uint64_t span_ = 0;  ///< See io::decoded_span().
  Place place_ = Place::source;
  std::filesystem::path folder_;
  engine::Bytes in_memory_;
  std::unique_ptr<io::ScratchCopy> on_disk_;
};

}  // namespace mixtide::app
