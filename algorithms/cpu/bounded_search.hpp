#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "cpu/bound_store.hpp"
#include "cpu/buffers.hpp"
#include "cpu/packed_centres.hpp"

namespace mixtide::algorithms::cpu {

/// What the threads of one pass with bounds share.
struct BoundedPass {
  static std::uint64_t bytes(std::size_t centres, std::size_t columns);
  /// Null if the store is of no use for these centres. The arguments outlive the result.
  static std::unique_ptr<BoundedPass> make(const Routines& routines, BoundStore& store, const Matrix& centres,
                                           const Frame& frame);

  const Routines& routines;
  BoundStore& store;
  const Matrix& centres;
  const CentreGroups& groups;
  CentrePacker packer;
  Aligned<float> panels;
};

/// One thread's search for each row's nearest centre, which skips the groups that its bounds rule out. It
/// measures in float64 whatever the screen leaves in doubt, and so finds what a search of all centres would.
class BoundedSearch {
 public:
  static std::uint64_t bytes(std::size_t columns);
  explicit BoundedSearch(const BoundedPass& pass);

  /// False if the block has no bounds.
  bool begin(const engine::Block& block);
  /// Labels the next rows of the block, and returns how many. 0 means that it is done, or that the screen is
  /// too coarse for the rest. The arrays are those of the whole block.
  std::size_t advance(std::int32_t* labels, double* distances);

 private:
  void prepare(std::size_t first, std::size_t count);
  void aim(std::size_t row);
  void settle_unscreened(std::size_t row);
  bool search_group(std::size_t group);
  float resolve(Doubt& doubt, std::size_t first_slot);
  void offer(std::size_t row, std::int32_t label, double distance);
  Bound bound_of(double distance) const;
  void finish_block();

  const BoundedPass& pass_;
  const BoundRoutines& table_;
  std::size_t step_;
  double to_frame_;  ///< For squared distances.
  Aligned<std::int16_t> integers_;
  std::vector<RowTerms> terms_;
  RoundedRows rounded_;
  Aligned<float> spare_row_;
  Aligned<Bound> upper_;
  Aligned<Bound> spare_bounds_;  ///< For a group that has none.
  std::vector<std::uint16_t> listed_;
  std::vector<Doubt> doubts_;
  std::optional<std::pair<std::int32_t, double>> nearest_to_zero_;

  engine::Block block_;
  std::shared_ptr<BlockBounds> memory_;
  std::size_t first_group_ = 0;  ///< Those before are known to have no nearer centre.
  std::uint64_t screened_ = 0;

  engine::Block rows_;  ///< The present ones.
  std::size_t first_row_ = 0;
  std::int32_t* labels_ = nullptr;
  double* distances_ = nullptr;
  std::size_t measured_ = 0;
};

}  // namespace mixtide::algorithms::cpu
