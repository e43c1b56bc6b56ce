#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <mixtide/model.hpp>

namespace mixtide::algorithms::cpu {

/// Centres in groups that lie close together, followed from pass to pass. A group is one or more panels, and
/// a slot is a place in a panel.
class CentreGroups {
 public:
  /// What it holds for so many centres, and the most slots that they have.
  static std::uint64_t bytes(std::size_t centres, std::size_t columns);
  static std::size_t most_slots(std::size_t centres) { return centres + centres / 4 + 128; }

  /// Rows have room for the bounds of so many groups.
  explicit CentreGroups(std::size_t bounded) : odometers_(bounded) {}

  /// Takes any centres, but is of use if they are the last ones, moved a little or with more at the end.
  void follow(const Matrix& centres, double frame_scale);

  std::size_t centres() const { return last_.rows; }
  std::size_t groups() const { return first_panels_.size() - 1; }
  /// The number of panels, for the group after the last.
  std::size_t first_panel(std::size_t group) const { return first_panels_[group]; }
  /// Past the last centre for an empty slot.
  std::size_t centre_in(std::size_t slot) const { return centre_in_[slot]; }
  std::int32_t slot_of(std::size_t centre) const { return slot_of_[centre]; }
  std::size_t group_of(std::size_t centre) const { return group_of_[centre]; }

  /// A Bound is a distance times this.
  double to_bound() const { return to_bound_; }
  /// For each group that has bounds. Between two readings, none of its centres has moved further than their
  /// difference. It leaps past every Bound when those lose their meaning.
  const std::vector<std::uint64_t>& odometers() const { return odometers_; }
  /// Stays the same while centres are only added. From 1.
  std::uint64_t version() const { return version_; }
  /// Stays the same until the groups are formed anew. From 1.
  std::uint64_t arrangement() const { return arrangement_; }

 private:
  bool drift(const Matrix& centres);
  void add_groups(const Matrix& centres, std::size_t first, std::size_t count);

  Matrix last_;
  std::vector<std::size_t> first_panels_{0};
  std::vector<std::uint32_t> centre_in_;
  std::vector<std::int32_t> slot_of_;
  std::vector<std::uint32_t> group_of_;
  std::vector<std::uint64_t> odometers_;
  double to_bound_ = 0;
  std::uint64_t version_ = 0;
  std::uint64_t arrangement_ = 0;
};

}  // namespace mixtide::algorithms::cpu
