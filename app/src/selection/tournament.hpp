#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "fitters.hpp"
#include "ledger.hpp"
#include "standings.hpp"

namespace mixtide::app {

/// The course of a search: rungs of trials with pruning between them, and after resamples one more rung that
/// fits the winner to all training rows. Between batches, it is the same on every rank.
class Tournament {
 public:
  /// `model_bytes` are those of the largest trial.
  static engine::Needs needs(const Grid& grid, std::uint64_t model_bytes, std::size_t workers);

  /// All three outlive it.
  Tournament(const Grid& grid, Fitters& fitters, const RunOptions& run);

  /// Collective. Goes on from where it is.
  void play(engine::Context& context, Ledger& ledger);

  const Standings& standings() const { return standings_; }
  /// Once played: the winner on all training rows, and how that was ordered. It has failed if all fits did.
  TrialOutcome& champion() { return champion_; }
  FitOrder champion_order() const { return on_all_rows(champion_.record.trial); }
  /// A trial counts once for each rung that it was in.
  std::uint64_t fits_made() const { return fits_made_; }

  void transfer(engine::Archive& archive);

 private:
  bool is_final_fit() const { return rung_ > grid_.halvings(); }
  std::size_t last_rung() const { return grid_.halvings() + (grid_.resamples() > 0 ? 1 : 0); }
  /// Whether the rung's best fit is the one to save.
  bool crowns() const { return rung_ == last_rung(); }
  std::size_t first_resample() const { return rung_ == 0 ? 0 : grid_.allowance(rung_ - 1); }
  std::uint64_t fits_in_rung() const;
  FitOrder order(std::uint64_t place) const;
  FitOrder on_all_rows(std::uint64_t trial) const;

  void play_rung(engine::Context& context, Ledger& ledger);
  void play_batch(engine::Context& context, Ledger& ledger, std::span<const FitOrder> orders);
  bool beats(const TrialRecord& record, const TrialRecord& other) const;
  void agree_on_champion(engine::Communicator& ranks);
  void agree_on_states(engine::Communicator& ranks, const std::vector<TrialRecord>& mine);
  void end_rung(const engine::Context& context, Ledger& ledger);
  void halve();

  const Grid& grid_;
  Fitters& fitters_;
  const RunOptions& run_;
  std::size_t batch_fits_;
  std::mutex mutex_;

  std::size_t rung_ = 0;
  std::uint64_t next_ = 0;  ///< In the rung.
  std::uint64_t fits_made_ = 0;
  std::vector<std::uint64_t> contestants_;  ///< Candidates or, if those are pruned, trials; ascending.
  Standings standings_;
  std::vector<TrialRecord> latest_;  ///< Of every trial, if those are pruned.
  std::map<std::uint64_t, TrialState> states_;
  TrialOutcome champion_{{.error = "no fit was made"}};
};

}  // namespace mixtide::app
