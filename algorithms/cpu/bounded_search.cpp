#include "cpu/bounded_search.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace mixtide::algorithms::cpu {
namespace {

constexpr std::size_t prepared_rows = 4;

/// Enough to make long lists for each group, while their integers stay in the second-level cache.
std::size_t searched_rows(std::size_t columns) { return std::clamp<std::size_t>(256 / columns, 1, 4) * 256; }

}  // namespace

std::uint64_t BoundedPass::bytes(std::size_t centres, std::size_t columns) {
  return (CentreGroups::most_slots(centres) / panel_centres + 1) * panel_words(columns) * sizeof(float) +
         2 * columns * sizeof(double);
}

std::unique_ptr<BoundedPass> BoundedPass::make(const Routines& routines, BoundStore& store,
                                               const Matrix& centres, const Frame& frame) {
  const CentreGroups* groups = store.follow(centres, frame.scale[0]);
  if (groups == nullptr) return nullptr;
  CentrePacker packer(centres, frame, true);
  const std::size_t words = panel_words(centres.columns);
  const std::size_t count = groups->first_panel(groups->groups());
  Aligned<float> panels(count * words);
  for (std::size_t slot = 0; slot < count * panel_centres; ++slot)
    packer.pack(groups->centre_in(slot), &panels[slot / panel_centres * words + slot % panel_centres],
                panel_centres);
  return std::make_unique<BoundedPass>(
      BoundedPass{routines, store, centres, *groups, std::move(packer), std::move(panels)});
}

std::uint64_t BoundedSearch::bytes(std::size_t columns) {
  const std::size_t pitch = RoundedRows{columns}.pitch();
  return (searched_rows(columns) + panel_centres) *
         ((pitch + 3) * sizeof(std::int16_t) + sizeof(RowTerms) + sizeof(Doubt));
}

BoundedSearch::BoundedSearch(const BoundedPass& pass)
    : pass_(pass),
      table_(bound_routines_for(pass.routines)),
      step_(searched_rows(pass.centres.columns)),
      to_frame_(pass.packer.frame().scale[0] * pass.packer.frame().scale[0]),
      integers_(step_ * RoundedRows{pass.centres.columns}.pitch()),
      terms_(step_),
      rounded_{pass.centres.columns, integers_.data(), terms_.data()},
      spare_row_(rounded_.pitch()),
      upper_(step_),
      spare_bounds_(step_),
      listed_(step_ + panel_centres),
      doubts_(step_) {}

bool BoundedSearch::begin(const engine::Block& block) {
  memory_ = pass_.store.find(block.index);
  if (memory_ && memory_->given_up == pass_.groups.arrangement()) memory_.reset();
  if (!memory_) return false;
  block_ = block;
  first_row_ = 0;
  screened_ = 0;
  first_group_ = memory_->version == pass_.groups.version() ? memory_->known_groups : 0;
  return true;
}

std::size_t BoundedSearch::advance(std::int32_t* labels, double* distances) {
  if (!memory_) return 0;
  const std::size_t count = std::min(step_, block_.rows - first_row_);
  rows_ = rows_of(block_, first_row_, count);
  labels_ = labels + first_row_;
  distances_ = distances + first_row_;
  std::int32_t* remembered = memory_->labels() + first_row_;
  // A centre that is gone took all bounds with it, and any other serves as a first guess.
  const auto last = static_cast<std::int32_t>(pass_.centres.rows - 1);
  for (std::size_t row = 0; row < count; ++row) labels_[row] = std::min(remembered[row], last);
  for (std::size_t row = 0; row < count; row += prepared_rows)
    prepare(row, std::min(prepared_rows, count - row));
  std::fill(upper_.data() + count, upper_.data() + step_, 0);

  measured_ = 0;
  for (std::size_t group = first_group_; group < pass_.groups.groups(); ++group) {
    if (search_group(group)) continue;
    std::exchange(memory_, nullptr)->given_up = pass_.groups.arrangement();
    return 0;
  }
  std::copy_n(labels_, count, remembered);
  first_row_ += count;
  if (first_row_ == block_.rows) finish_block();
  return count;
}

/// Rounds a few rows and measures their own centres, while those of the next few are fetched.
void BoundedSearch::prepare(std::size_t first, std::size_t count) {
  for (std::size_t row = first + count; row < std::min(first + 2 * count, rows_.rows); ++row) {
    prefetch_start(std::as_bytes(pass_.centres.row(static_cast<std::size_t>(labels_[row]))));
    prefetch_start(bytes_of(rows_, std::min(row + 4 * count, rows_.rows), 1));
  }
  const engine::Block rows = rows_of(rows_, first, count);
  table_.round_rows(rows, pass_.packer.frame(),
                    {rows.columns, &integers_[first * rounded_.pitch()], &terms_[first]}, spare_row_.data());
  pass_.routines.exact.distances(rows, pass_.centres, labels_ + first, distances_ + first);
  for (std::size_t row = first; row < first + count; ++row) {
    aim(row);
    settle_unscreened(row);
    terms_[row].square *= pass_.packer.shrink();
  }
}

void BoundedSearch::finish_block() {
  const CentreGroups& groups = pass_.groups;
  for (std::size_t group = first_group_; group < groups.odometers().size(); ++group)
    memory_->odometers()[group] = groups.odometers()[group];
  memory_->version = groups.version();
  memory_->known_groups = groups.groups();
  memory_.reset();
  pass_.store.tally(screened_, block_.rows * groups.first_panel(groups.groups()));
}

Bound BoundedSearch::bound_of(double distance) const {
  return static_cast<Bound>(std::min<double>(std::sqrt(distance) * pass_.groups.to_bound(), largest_bound));
}

/// Sets what another centre has to beat. A whole unit of slack covers all rounding of bounds.
void BoundedSearch::aim(std::size_t row) {
  upper_[row] = static_cast<Bound>(std::min(bound_of(distances_[row]) + 2, largest_bound + 1));
  // No centre's lower bound reaches the limit, but that of an empty slot does.
  terms_[row].threshold = static_cast<float>(std::min(distances_[row] * to_frame_ * (1 + 1e-6), 1e37));
  terms_[row].slot = pass_.groups.slot_of(static_cast<std::size_t>(labels_[row]));
}

/// Rows that are too far for the screen, and rows of zeros, for which all centres of unit length tie.
void BoundedSearch::settle_unscreened(std::size_t row) {
  const engine::Block values = rows_of(rows_, row);
  const bool zero = values.visit([&](const auto* first) {
    return std::all_of(first, first + values.columns, [](double value) { return value == 0; });
  });
  if (!zero && terms_[row].square <= largest_screened_square) return;
  std::pair<std::int32_t, double> nearest;
  if (zero && nearest_to_zero_) {
    nearest = *nearest_to_zero_;
  } else {
    nearest.first = pass_.routines.exact.nearest(values, pass_.centres, nearest.second);
    if (zero) nearest_to_zero_ = nearest;
  }
  if (nearest.first != labels_[row]) offer(row, nearest.first, nearest.second);
  upper_[row] = 0;
}

/// False once measuring has cost as much as a screen of all centres would.
bool BoundedSearch::search_group(std::size_t group) {
  const CentreGroups& groups = pass_.groups;
  Bound* bounds = spare_bounds_.data();
  std::uint64_t drift = largest_bound;
  if (group < groups.odometers().size()) {
    bounds = memory_->bounds(group) + first_row_;
    drift = std::min(groups.odometers()[group] - memory_->odometers()[group], drift);
  }
  const std::size_t count = table_.select(bounds, upper_.data(), round_up(rows_.rows, row_step),
                                          static_cast<Bound>(drift), listed_.data());
  if (group + 1 < groups.odometers().size()) {
    const Bound* next = memory_->bounds(group + 1) + first_row_;
    for (std::size_t row = 0; row < rows_.rows; row += 64 / sizeof(Bound)) __builtin_prefetch(next + row, 1);
  }
  if (count == 0) return true;
  std::fill_n(&listed_[count], panel_centres, listed_[count - 1]);

  const auto to_bound = static_cast<float>(groups.to_bound() / pass_.packer.frame().scale[0]);
  for (std::size_t panel = groups.first_panel(group); panel < groups.first_panel(group + 1); ++panel) {
    const std::size_t first_slot = panel * panel_centres;
    const std::size_t doubts =
        table_.screen(rounded_,
                      {&pass_.panels[panel * panel_words(rows_.columns)],
                       static_cast<std::int32_t>(first_slot), listed_.data(), count, to_bound, bounds},
                      doubts_.data());
    for (std::size_t i = 0; i < doubts; ++i) {
      Doubt& doubt = doubts_[i];
      const float least = resolve(doubt, first_slot);
      const float bound = std::min<float>(std::sqrt(least) * to_bound, largest_bound);
      bounds[doubt.row] = std::min(bounds[doubt.row], static_cast<Bound>(bound));
    }
    screened_ += count;
    if (measured_ > rows_.rows * (8 + pass_.centres.rows / 12)) return false;
  }
  return true;
}

/// Measures the centres in doubt, the likeliest first. Returns the least lower bound of the others.
float BoundedSearch::resolve(Doubt& doubt, std::size_t first_slot) {
  for (;; ++measured_) {
    float least = doubt.lower[0];
    for (const float lower : doubt.lower) least = std::min(least, lower);
    if (least > terms_[doubt.row].threshold) return least;
    std::size_t place = 0;
    for (std::size_t k = 0; k < panel_centres; ++k) place = doubt.lower[k] == least ? k : place;
    doubt.lower[place] = std::numeric_limits<float>::max();
    const auto label = static_cast<std::int32_t>(pass_.groups.centre_in(first_slot + place));
    double distance = 0;
    pass_.routines.exact.distances(rows_of(rows_, doubt.row), pass_.centres, &label, &distance);
    offer(doubt.row, label, distance);
  }
}

/// The row takes the nearer of this centre and its own, or the lower of equals. The other enters its bounds.
void BoundedSearch::offer(std::size_t row, std::int32_t label, double distance) {
  if (std::pair(distance, label) < std::pair(distances_[row], labels_[row])) {
    std::swap(distance, distances_[row]);
    std::swap(label, labels_[row]);
    aim(row);
  }
  const std::size_t group = pass_.groups.group_of(static_cast<std::size_t>(label));
  if (group >= pass_.groups.odometers().size()) return;
  Bound& bound = memory_->bounds(group)[first_row_ + row];
  bound = std::min(bound, bound_of(distance));
}

}  // namespace mixtide::algorithms::cpu
