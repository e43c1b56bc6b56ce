#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include <mixtide/engine/pages.hpp>

#include "cpu/bound_routines.hpp"
#include "cpu/centre_groups.hpp"

namespace mixtide::algorithms::cpu {

/// By MIXTIDE_BOUNDS. Throws UsageError if that is neither on nor off.
bool bounds_allowed();

/// What is remembered of one block: each row's label, and for each group a lower bound on its distance to the
/// group's other centres. It begins as zeros, which claim nothing.
class BlockBounds {
 public:
  static std::size_t bytes(std::size_t rows, std::size_t groups);
  BlockBounds(std::size_t rows, std::size_t groups);

  Bound* bounds(std::size_t group) const { return reinterpret_cast<Bound*>(pages_.data()) + group * rows_; }
  std::int32_t* labels() const { return reinterpret_cast<std::int32_t*>(bounds(groups_)); }
  /// Each group's, as it was when its bounds held.
  std::uint64_t* odometers() const { return reinterpret_cast<std::uint64_t*>(labels() + rows_); }

  std::uint64_t version = 0;     ///< Of the centres that gave the labels,
  std::size_t known_groups = 0;  ///< and how many groups they had.
  std::uint64_t given_up = 0;    ///< The arrangement in which the screen proved too coarse for these rows.

 private:
  std::size_t rows_;
  std::size_t groups_;
  engine::Pages pages_;
};

/// The bounds of a rank's blocks, in memory that the budget lends and may take back. Any may be missing.
class BoundStore {
 public:
  /// It holds nothing yet. The dataset outlives it.
  BoundStore(const engine::Dataset& data, const Workload& workload);

  /// Takes what is left of the budget, as far as it is of use.
  void open(const engine::Context& context);
  /// Gives it back.
  void close(const engine::Context& context);

  /// Before a pass. Null if it should do without bounds.
  const CentreGroups* follow(const Matrix& centres, double frame_scale);
  /// How many centres it has followed last.
  std::size_t centres() const { return groups_ ? groups_->centres() : 0; }
  /// Null if there is no room for this block. Thread-safe.
  std::shared_ptr<BlockBounds> find(std::uint64_t block);

  /// Of pairs of a row and a panel. Thread-safe.
  void tally(std::uint64_t screened, std::uint64_t all);

 private:
  std::uint64_t footprint() const;
  void limit(std::uint64_t bytes);

  const engine::Dataset& data_;
  Workload workload_;
  bool wanted_;
  bool open_ = false;
  std::uint64_t working_bytes_ = 0;  ///< What a pass needs beside the blocks' bounds.
  std::size_t row_groups_ = 0;       ///< Bounds for each row.
  std::optional<CentreGroups> groups_;
  std::atomic<std::uint64_t> screened_ = 0;
  std::atomic<std::uint64_t> pairs_ = 0;

  std::mutex mutex_;
  std::uint64_t capacity_ = 0;
  std::map<std::uint64_t, std::shared_ptr<BlockBounds>> blocks_;
  engine::Budget::Reservation reservation_;  ///< Last, so that the budget forgets it first.
};

}  // namespace mixtide::algorithms::cpu
