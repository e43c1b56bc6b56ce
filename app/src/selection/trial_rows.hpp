#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <mixtide/engine/cohort.hpp>

namespace mixtide::app {

/// Where one side of the data is to be had.
struct RowSupply {
  /// Trials are its companions. With `held`, it is a dataset of one rank and one thread.
  engine::Dataset* dataset = nullptr;
  const std::byte* held = nullptr;  ///< All rows, if every rank has them in memory.
};

/// Where a trial runs.
struct TrialLane {
  engine::Context& context;
  engine::CohortSeat* seat = nullptr;  ///< Null if the rows are held.
};

/// The rows of a supply as one trial sees them: with weights that say how often it takes each. A pass over
/// them runs on the trial's own thread if they are held, and is otherwise shared with the rest of its cohort.
class TrialRows : public engine::Source, public engine::PassHost {
 public:
  /// Gives the weights of consecutive rows. Thread-safe.
  using Weigher = std::function<void(std::uint64_t first_row, std::span<double> weights)>;

  /// Collective. Without a weigher, rows have no weights. A device keeps no block of `unseen` rows, which
  /// pass through the kernels of the training rows.
  TrialRows(const TrialLane& lane, const RowSupply& supply, Weigher weigher, bool unseen = false);
  ~TrialRows() override;

  engine::Dataset& dataset() { return *dataset_; }

  const engine::Catalog& catalog() const override { return base_.catalog(); }
  std::unique_ptr<engine::Reader> open() const override { return base_.open(); }
  std::string describe(std::size_t entry) const override { return base_.describe(entry); }
  std::string key(std::uint64_t sample) const override { return base_.key(sample); }
  engine::Needs needs() const override { return {}; }
  bool worth_caching() const override { return false; }
  std::optional<engine::Range> local_rows() const override { return base_.local_rows(); }
  const engine::Source* weights() const override { return weight_column_.get(); }

  void host_pass(engine::Context& context, engine::Kernel& kernel) const override;

 private:
  class Feed;

  engine::CohortSeat* seat_;
  RowSupply supply_;
  const engine::Source& base_;
  Weigher weigher_;
  bool unseen_;
  std::vector<double> held_weights_;
  std::unique_ptr<engine::Source> weight_column_;
  std::optional<engine::Dataset> dataset_;
};

}  // namespace mixtide::app
