#pragma once

#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "../decoded_rows.hpp"
#include "../graph_call.hpp"
#include "home_thread.hpp"
#include "trial.hpp"

namespace mixtide::app {

/// Fits to make at the same time, or as many of them as are admitted.
struct FitBatch {
  std::span<const FitOrder> orders;
  /// Where an order keeps its state, or null. Thread-safe, like the next.
  std::function<TrialState*(const FitOrder&)> state;
  /// With shared passes, every rank is told of every outcome, and else of its own.
  std::function<void(TrialOutcome)> done;
  std::function<void()> before_shared_pass;
};

/// Plans a search's memory and runs its trials. If the rows are small, every rank holds them, and each trial
/// is a task on one thread. Otherwise all threads of all ranks make passes, which a cohort of trials shares.
/// The results are the same.
class Fitters {
 public:
  /// Collective. Reads no rows. `needs` are the search's own. All arguments outlive it.
  Fitters(engine::Context& context, Resources& resources, const RunOptions& run, TrialSetting& setting,
          const std::function<engine::Needs(std::uint64_t model_bytes)>& needs);

  /// Collective. Refuses a trial that no card has room for.
  void report_plan(engine::Context& context, GraphCall& call);
  /// Collective. Reads all rows, and summarises the columns. With `hash`, returns one of the values.
  std::uint64_t read(engine::Context& context, bool hash);

  bool shares_passes() const { return !holds_rows_; }
  /// On all ranks together.
  std::size_t concurrent_fits() const { return concurrent_fits_; }
  const algorithms::Device& device() const { return *devices_.front(); }

  /// Collective. With shared passes, a batch has at most concurrent_fits() orders.
  void run(engine::Context& context, const FitBatch& batch);

 private:
  /// The training rows or the hold-out.
  struct Side {
    const engine::Source* source = nullptr;
    std::unique_ptr<engine::Dataset> dataset = {};
    std::vector<std::int64_t> words = {};  ///< Which ranks can add up.
    std::byte* held = nullptr;             ///< The rows, from the first cache line of those words on.
    std::unique_ptr<engine::Source> held_source = {};
    std::unique_ptr<engine::Dataset> held_dataset = {};
  };

  void list_workloads();
  /// Fills `devices_`, and gives what a trial on any of them needs of the host.
  engine::Need admit(const algorithms::Device& device, std::size_t wanted, std::uint64_t blocks);
  std::uint64_t room_for_trials(const engine::Context& context, const engine::Needs& needs,
                                std::size_t threads) const;
  bool plan_holding(engine::Context& context, const algorithms::Device& device, engine::Needs& needs);
  void plan_sharing(engine::Context& context, const algorithms::Device& device, engine::Needs& needs);
  std::uint64_t load(engine::Context& context, Side& side, bool hash);
  RowSupply supply(engine::Context& alone, Side& side);

  TrialSetting& setting_;
  std::vector<std::size_t> feasible_;  ///< The candidates that the data's shape allows.
  std::vector<algorithms::Workload> workloads_;
  std::uint64_t model_bytes_ = 0;
  bool holds_rows_ = false;
  std::size_t concurrent_fits_ = 1;

  // Each of these outlives the next.
  std::vector<std::unique_ptr<algorithms::Device>> devices_;  ///< One for each trial that is admitted here.
  DecodedRows decoded_;
  engine::Runtime one_thread_{UINT64_MAX / 2, 1};  ///< For held datasets, whose memory is planned elsewhere.
  std::array<Side, 2> sides_;
  std::deque<HomeThread> homes_;  ///< One for each device, if trials are tasks with large models.
};

}  // namespace mixtide::app
