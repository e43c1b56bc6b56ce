#include "trial_rows.hpp"

#include <algorithm>

#include <mixtide/engine/checked_read.hpp>
#include <mixtide/limits.hpp>

namespace mixtide::app {
namespace {

class WeigherReader : public engine::CheckedReader {
 public:
  explicit WeigherReader(const TrialRows::Weigher& weigher) : weigher_(weigher) {}
  void read(std::size_t /*entry*/, engine::Range rows, std::span<std::byte> out) override {
    weigher_(rows.first, {reinterpret_cast<double*>(out.data()), rows.size()});
  }

 private:
  const TrialRows::Weigher& weigher_;
};

class WeigherColumn : public engine::Source {
 public:
  WeigherColumn(const TrialRows::Weigher& weigher, std::uint64_t rows) : weigher_(weigher) {
    catalog_.add(rows);
  }

  const engine::Catalog& catalog() const override { return catalog_; }
  std::unique_ptr<engine::Reader> open() const override { return std::make_unique<WeigherReader>(weigher_); }
  std::string describe(std::size_t /*entry*/) const override { return "the resample"; }
  std::string key(std::uint64_t /*sample*/) const override { return ""; }
  engine::Needs needs() const override { return {}; }

 private:
  const TrialRows::Weigher& weigher_;
  engine::Catalog catalog_{1, engine::ElementType::float64};
};

}  // namespace

/// Turns the supply's blocks into the trial's.
class TrialRows::Feed : public engine::Kernel {
 public:
  Feed(const TrialRows& rows, engine::Kernel& kernel) : rows_(rows), kernel_(kernel) {}

  bool holds(std::uint64_t block) const override { return !rows_.unseen_ && kernel_.holds(block); }
  bool keeps_blocks() const override { return kernel_.keeps_blocks(); }
  void finish() override { kernel_.finish(); }

  void process(std::size_t worker, std::span<const engine::Block> batch) override {
    std::vector<double> computed;
    for (engine::Block block : batch) {
      if (holds(block.index)) {
        block.data = nullptr;
      } else if (rows_.weigher_) {
        block.weights = weights_of(block, computed);
        if (std::all_of(block.weights, block.weights + block.rows, [](double weight) { return weight == 0; }))
          continue;
      }
      if (rows_.unseen_) block.index += limits::rows;
      kernel_.process(worker, {&block, 1});
    }
  }

 private:
  const double* weights_of(const engine::Block& block, std::vector<double>& computed) const {
    if (!rows_.held_weights_.empty()) return &rows_.held_weights_[block.first_row];
    computed.resize(block.rows);
    rows_.weigher_(block.first_row, computed);
    return computed.data();
  }

  const TrialRows& rows_;
  engine::Kernel& kernel_;
};

TrialRows::TrialRows(const TrialLane& lane, const RowSupply& supply, Weigher weigher, bool unseen)
    : seat_(lane.seat),
      supply_(supply),
      base_(supply.dataset->source()),
      weigher_(std::move(weigher)),
      unseen_(unseen) {
  const std::uint64_t rows = base_.catalog().rows();
  if (weigher_ && supply.held != nullptr) {
    held_weights_.resize(rows);
    weigher_(0, held_weights_);
    weigher_ = [this](std::uint64_t first_row, std::span<double> weights) {
      std::copy_n(&held_weights_[first_row], weights.size(), weights.begin());
    };
  }
  if (weigher_) weight_column_ = std::make_unique<WeigherColumn>(weigher_, rows);
  dataset_.emplace(lane.context, *this, *supply.dataset);
}

TrialRows::~TrialRows() = default;

void TrialRows::host_pass(engine::Context& context, engine::Kernel& kernel) const {
  Feed feed(*this, kernel);
  if (seat_ != nullptr) return seat_->share_pass(*supply_.dataset, feed);
  for (std::uint64_t index = 0; index < dataset_->layout().blocks(); ++index) {
    context.check_cancelled();
    engine::Block block = dataset_->describe(index);
    block.data = supply_.held + block.first_row * base_.catalog().row_bytes();
    feed.process(0, {&block, 1});
  }
  feed.finish();
}

}  // namespace mixtide::app
