#include "cpu/centre_groups.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <utility>

#include "cpu/bound_routines.hpp"
#include "src/matrices.hpp"

namespace mixtide::algorithms::cpu {
namespace {

/// The Bound of a typical centre's distance from the middle of all, within a factor of three.
constexpr double typical_bound = 4096;
constexpr std::uint64_t odometer_leap = 1 << 16;

std::size_t panels_for(std::size_t centres) { return round_up(centres, panel_centres) / panel_centres; }

/// Brings `count` centres that lie close together to the front, by a few steps of 2-means with fixed sizes.
void halve_centres(const Matrix& centres, std::span<std::uint32_t> members, std::size_t count) {
  constexpr int steps = 4;
  const ExactRoutines& exact = default_routines().exact;
  Matrix means(2, centres.columns);
  set_row(means, 0, centres.row(members.front()));
  set_row(means, 1, centres.row(members.back()));
  std::vector<std::pair<double, std::uint32_t>> leanings(members.size());
  for (int step = 1;; ++step) {
    for (std::size_t i = 0; i < members.size(); ++i) {
      double squares[2];
      for (const std::int32_t side : {0, 1})
        exact.distances(rows_of(as_block(centres), members[i]), means, &side, &squares[side]);
      leanings[i] = {squares[0] - squares[1], members[i]};
    }
    std::ranges::nth_element(leanings, leanings.begin() + static_cast<std::ptrdiff_t>(count));
    for (std::size_t i = 0; i < members.size(); ++i) members[i] = leanings[i].second;
    if (step == steps) return;
    std::ranges::fill(means.values, 0.0);
    for (std::size_t i = 0; i < members.size(); ++i) {
      const std::span<double> mean = means.row(i < count ? 0 : 1);
      const std::span<const double> centre = centres.row(members[i]);
      const double share = 1 / static_cast<double>(i < count ? count : members.size() - count);
      for (std::size_t d = 0; d < mean.size(); ++d) mean[d] += share * centre[d];
    }
  }
}

/// Orders the members of the groups between these first panels.
void arrange_centres(const Matrix& centres, std::span<std::uint32_t> members,
                     std::span<const std::size_t> first_panels) {
  if (first_panels.size() <= 2) return;
  const std::size_t middle = first_panels.size() / 2;
  const std::size_t count = (first_panels[middle] - first_panels.front()) * panel_centres;
  halve_centres(centres, members, count);
  arrange_centres(centres, members.first(count), first_panels.first(middle + 1));
  arrange_centres(centres, members.subspan(count), first_panels.subspan(middle));
}

}  // namespace

std::uint64_t CentreGroups::bytes(std::size_t centres, std::size_t columns) {
  return (centres + 2) * columns * sizeof(double) + most_slots(centres) * 48;
}

void CentreGroups::follow(const Matrix& centres, double frame_scale) {
  const double to_bound = typical_bound * frame_scale;
  if (to_bound > 2 * to_bound_ || 2 * to_bound < to_bound_) {
    to_bound_ = to_bound;
    for (std::uint64_t& odometer : odometers_) odometer += odometer_leap;
  }
  const std::size_t known = last_.rows;
  if (known == 0 || centres.rows < known || !drift(centres) ||
      centre_in_.size() + round_up(centres.rows - known, panel_centres) > most_slots(centres.rows)) {
    ++version_;
    ++arrangement_;
    first_panels_.resize(1);
    centre_in_.clear();
    add_groups(centres, 0, std::min(panels_for(centres.rows), odometers_.size()));
  } else if (centres.rows > known) {
    add_groups(centres, known, panels_for(centres.rows - known));
  }
  if (centres.rows != known) last_ = {};
  last_ = centres;
}

/// False if new groups would serve better.
bool CentreGroups::drift(const Matrix& centres) {
  if (std::equal(last_.values.begin(), last_.values.end(), centres.values.begin())) return true;
  ++version_;
  if (groups() > odometers_.size()) return false;
  const ExactRoutines& exact = default_routines().exact;
  std::vector<std::uint64_t> drifts(groups());
  for (std::size_t k = 0; k < last_.rows; ++k) {
    if (std::ranges::equal(last_.row(k), centres.row(k))) continue;
    const auto label = static_cast<std::int32_t>(k);
    double square = 0;
    exact.distances(rows_of(as_block(centres), k), last_, &label, &square);
    const double move = std::min<double>(std::sqrt(square) * to_bound_, odometer_leap);
    drifts[group_of(k)] = std::max(drifts[group_of(k)], static_cast<std::uint64_t>(move + 1.001));
  }
  std::size_t lost = 0;
  for (std::size_t group = 0; group < groups(); ++group) {
    odometers_[group] += drifts[group];
    lost += static_cast<double>(drifts[group]) > typical_bound / 4 ? 1 : 0;
  }
  return 4 * lost <= 3 * groups();
}

/// Makes `count` groups of the centres from `first` on.
void CentreGroups::add_groups(const Matrix& centres, std::size_t first, std::size_t count) {
  const std::size_t first_group = groups();
  const std::size_t panels = panels_for(centres.rows - first);
  for (std::size_t i = 1; i <= count; ++i)
    first_panels_.push_back(first_panels_[first_group] + i * panels / count);
  const std::size_t first_slot = centre_in_.size();
  centre_in_.resize(first_slot + panels * panel_centres, std::numeric_limits<std::uint32_t>::max());
  const std::span members(&centre_in_[first_slot], centres.rows - first);
  std::iota(members.begin(), members.end(), static_cast<std::uint32_t>(first));
  arrange_centres(centres, members, std::span(first_panels_).subspan(first_group));

  slot_of_.resize(centres.rows);
  group_of_.resize(centres.rows);
  for (std::size_t group = first_group; group < groups(); ++group) {
    if (group < odometers_.size()) odometers_[group] += odometer_leap;
    const std::size_t end = std::min(first_panel(group + 1) * panel_centres, first_slot + members.size());
    for (std::size_t slot = first_panel(group) * panel_centres; slot < end; ++slot) {
      slot_of_[centre_in_[slot]] = static_cast<std::int32_t>(slot);
      group_of_[centre_in_[slot]] = static_cast<std::uint32_t>(group);
    }
  }
}

}  // namespace mixtide::algorithms::cpu
