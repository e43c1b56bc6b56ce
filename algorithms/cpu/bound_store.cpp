#include "cpu/bound_store.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <utility>

#include "cpu/bounded_search.hpp"

namespace mixtide::algorithms::cpu {
namespace {

/// In smaller problems, bounds cost more than they save.
constexpr std::uint64_t least_bounded_rows = 8192;
bool bounds_pay(std::size_t centres, std::size_t columns) {
  return centres >= 128 && columns >= 8 && centres * columns >= 8192;
}

/// Where memory is short, a few bounds for every row save more than many for some.
constexpr std::size_t least_row_groups = 8;
constexpr std::size_t most_row_groups = 256;

}  // namespace

bool bounds_allowed() {
  const char* value = std::getenv("MIXTIDE_BOUNDS");
  const std::string text = value != nullptr && *value != '\0' ? value : "on";
  if (text != "on" && text != "off")
    throw UsageError(fmt::format("MIXTIDE_BOUNDS is '{}'. Set it to on or off, or unset it.", text));
  return text == "on";
}

std::size_t BlockBounds::bytes(std::size_t rows, std::size_t groups) {
  return round_up(rows, row_step) * (groups * sizeof(Bound) + sizeof(std::int32_t)) +
         groups * sizeof(std::uint64_t);
}

BlockBounds::BlockBounds(std::size_t rows, std::size_t groups)
    : rows_(round_up(rows, row_step)), groups_(groups), pages_(bytes(rows, groups)) {}

BoundStore::BoundStore(const engine::Dataset& data, const Workload& workload)
    : data_(data),
      workload_(workload),
      wanted_(bounds_allowed() && bounds_pay(workload.clusters, data.columns()) &&
              data.my_blocks().size() * data.layout().block_rows() >= least_bounded_rows) {}

void BoundStore::open(const engine::Context& context) {
  if (!wanted_ || std::exchange(open_, true)) return;
  const std::size_t centres = std::max(workload_.centres, workload_.clusters);
  const std::size_t columns = data_.columns();
  working_bytes_ = CentreGroups::bytes(centres, columns) + BoundedPass::bytes(centres, columns) +
                   data_.threads() * BoundedSearch::bytes(columns);
  const std::uint64_t mine = data_.my_blocks().size();
  // Some to spare, for blocks that come from slower ranks.
  const std::uint64_t blocks = data_.blocks_can_move() ? mine + mine / 2 + 1 : mine;
  // Centres that are added begin a new panel.
  row_groups_ = std::min(round_up(workload_.clusters, panel_centres) / panel_centres + 1, most_row_groups);
  const std::uint64_t free =
      context.budget().lend("", working_bytes_ + blocks * footprint(), [](std::uint64_t) {}).bytes();
  while (row_groups_ > least_row_groups && working_bytes_ + mine * footprint() > free) --row_groups_;
  if (working_bytes_ + footprint() > free) return context.detail("k-means has no memory left for bounds");
  capacity_ = blocks;
  reservation_ = context.budget().lend("k-means bounds", working_bytes_ + blocks * footprint(),
                                       [this](std::uint64_t bytes) { limit(bytes); });
  const std::uint64_t lent = reservation_.bytes();
  limit(lent);
  groups_.emplace(row_groups_);
  context.detail(fmt::format("k-means keeps up to {} bounds a row for {} of {} blocks, in {}", row_groups_,
                             std::min((lent - std::min(lent, working_bytes_)) / footprint(), mine), mine,
                             engine::format_bytes(lent)));
}

std::uint64_t BoundStore::footprint() const {
  return engine::Pages::footprint(BlockBounds::bytes(data_.layout().block_rows(), row_groups_)) +
         sizeof(BlockBounds);
}

void BoundStore::limit(std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  capacity_ = std::min(capacity_, (bytes - std::min(bytes, working_bytes_)) / footprint());
  while (blocks_.size() > capacity_) blocks_.erase(std::prev(blocks_.end()));
}

const CentreGroups* BoundStore::follow(const Matrix& centres, double frame_scale) {
  const bool pays = bounds_pay(centres.rows, centres.columns);
  if (!pays && this->centres() > 0) limit(0);  // Only candidates or centres on trial were enough.
  {
    const std::lock_guard lock(mutex_);
    if (capacity_ == 0) groups_.reset();
  }
  // Past that scale, squared distances underflow by more than the bounds allow for.
  if (!groups_ || !pays || frame_scale > 0x1p400) return nullptr;
  groups_->follow(centres, frame_scale);
  return &*groups_;
}

std::shared_ptr<BlockBounds> BoundStore::find(std::uint64_t block) {
  if (block >= data_.layout().blocks()) return nullptr;  // Of a companion.
  const engine::Range mine = data_.my_blocks();
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = blocks_.find(block); found != blocks_.end()) return found->second;
    if (capacity_ == 0) return nullptr;
    if (blocks_.size() == capacity_) {
      const auto other = mine.contains(blocks_.begin()->first) ? std::prev(blocks_.end()) : blocks_.begin();
      if (!mine.contains(block) || mine.contains(other->first)) return nullptr;
      blocks_.erase(other);
    }
    blocks_[block] = nullptr;
  }
  // Other threads go on while the system clears the pages.
  auto made = std::make_shared<BlockBounds>(data_.layout().block_rows(), row_groups_);
  const std::lock_guard lock(mutex_);
  if (const auto place = blocks_.find(block); place != blocks_.end()) place->second = made;
  return made;
}

void BoundStore::tally(std::uint64_t screened, std::uint64_t all) {
  screened_ += screened;
  pairs_ += all;
}

void BoundStore::close(const engine::Context& context) {
  open_ = false;
  limit(0);
  groups_.reset();
  reservation_ = {};
  const auto screened = static_cast<double>(screened_.exchange(0));
  if (const auto pairs = static_cast<double>(pairs_.exchange(0)); pairs > 0) {
    context.detail(fmt::format("k-means skipped {:.1f}% of the distances in blocks with bounds",
                               100 - 100 * screened / pairs));
  }
}

}  // namespace mixtide::algorithms::cpu
