#pragma once

#include <cstdint>

#include <mixtide/engine/catalog.hpp>
#include <mixtide/engine/random.hpp>

namespace mixtide::engine {

/// Deals all rows out to batches, each a set of short runs from across the whole list. Nothing is stored.
///
/// The list is cut into stretches, and each stretch into one run for every batch. A batch takes one run from
/// each stretch, and the next batch the run that lies a golden section further on, so any few batches in a
/// row cover a stretch evenly. Only where each stretch begins this walk is random. The rows that are left
/// over, fewer than there are batches, form a last stretch with runs of one row or none.
class BatchPlan {
 public:
  /// As few batches as have at most `most_rows` each, in runs of at most `longest_run`. No argument is 0.
  BatchPlan(std::uint64_t rows, std::uint64_t most_rows, std::uint64_t longest_run, Random random);

  std::uint64_t batches() const { return batches_; }
  /// The batches differ by one row at most.
  std::uint64_t rows_in(std::uint64_t batch) const;
  /// The rows of the list from the batch's row `place` to the end of its run. They ascend with `place`.
  Range run_from(std::uint64_t batch, std::uint64_t place) const;

 private:
  /// Which of the stretch's runs the batch takes.
  std::uint64_t slot_of(std::uint64_t batch, std::uint64_t stretch) const;
  /// The first row of the stretch's run within any batch.
  std::uint64_t place_of(std::uint64_t stretch) const;

  std::uint64_t batches_;
  std::uint64_t least_rows_;  ///< In a batch.
  std::uint64_t left_over_;
  std::uint64_t stretches_;
  std::uint64_t stride_;
  Random random_;
};

}  // namespace mixtide::engine
