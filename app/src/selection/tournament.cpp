#include "tournament.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace mixtide::app {
namespace {

/// Threads wait for one another at the end of a batch, and a kill loses one.
constexpr double batch_seconds = 2;
std::size_t most_batch_fits(std::size_t workers) { return std::max<std::size_t>(512, 16 * workers); }

/// Collective. Every rank's records, by trial.
std::vector<TrialRecord> all_records(engine::Communicator& ranks, const std::vector<TrialRecord>& mine) {
  std::vector<TrialRecord> all;
  for (const std::vector<TrialRecord>& part : ranks.gather(mine))
    all.insert(all.end(), part.begin(), part.end());
  return all;
}

}  // namespace

engine::Needs Tournament::needs(const Grid& grid, std::uint64_t model_bytes, std::size_t workers) {
  constexpr std::uint64_t record_bytes = 2 * sizeof(TrialRecord);  // With a message.
  const std::uint64_t kept = (grid.options().fit.patience > 0 ? 2 : 1) * model_bytes + record_bytes;
  // Saving and sharing copy all of these, into buffers that grow.
  return {{"results", (3 * Ledger::page_records + 5 * most_batch_fits(workers)) * record_bytes +
                          grid.candidates().size() * 1024 + grid.options().seeds.size() * 24},
          {"best model so far", 4 * model_bytes},
          {"trials kept for --prune", grid.prunes_trials() ? 5 * grid.trials() * kept : 0}};
}

Tournament::Tournament(const Grid& grid, Fitters& fitters, const RunOptions& run)
    : grid_(grid),
      fitters_(fitters),
      run_(run),
      batch_fits_(fitters.concurrent_fits()),
      contestants_(grid.prunes_trials() ? grid.trials() : grid.candidates().size()),
      standings_(grid),
      latest_(grid.prunes_trials() ? grid.trials() : 0) {
  std::iota(contestants_.begin(), contestants_.end(), 0);
}

std::uint64_t Tournament::fits_in_rung() const {
  if (grid_.prunes_trials()) return contestants_.size();
  const bool resampled = grid_.resamples() > 0 && !is_final_fit();
  return contestants_.size() * grid_.starts() * (resampled ? grid_.allowance(rung_) - first_resample() : 1);
}

FitOrder Tournament::on_all_rows(std::uint64_t trial) const {
  FitOrder order = grid_.order(trial);
  if (order.resample && order.patience > 0) {  // No rows are left to watch.
    order.iterations = standings_.usual_iterations(order.candidate);
    order.patience = 0;
  }
  order.resample.reset();
  return order;
}

FitOrder Tournament::order(std::uint64_t place) const {
  if (grid_.prunes_trials()) {
    FitOrder order = grid_.order(contestants_[place]);
    order.iterations = grid_.allowance(rung_);
    return order;
  }
  const std::uint64_t group = place / grid_.starts();
  const std::uint64_t resample = is_final_fit() ? 0 : first_resample() + group / contestants_.size();
  const std::uint64_t trial =
      (resample * grid_.candidates().size() + contestants_[group % contestants_.size()]) * grid_.starts() +
      place % grid_.starts();
  return is_final_fit() ? on_all_rows(trial) : grid_.order(trial);
}

void Tournament::play(engine::Context& context, Ledger& ledger) {
  while (rung_ <= last_rung()) {
    play_rung(context, ledger);
    context.ranks().together([&] { end_rung(context, ledger); });
  }
}

void Tournament::play_rung(engine::Context& context, Ledger& ledger) {
  const std::string label = is_final_fit() ? "final fit"
                            : grid_.halvings() > 0
                                ? fmt::format("search, rung {}/{}", rung_ + 1, grid_.halvings() + 1)
                                : "search";
  const bool periodic = run_.checkpoint.when == CheckpointOptions::When::periodically;
  const double patience = periodic ? std::min(run_.checkpoint.seconds, batch_seconds) : batch_seconds;
  const bool grows =
      !fitters_.shares_passes() && run_.checkpoint.when != CheckpointOptions::When::each_iteration;
  const std::uint64_t total = fits_in_rung();
  const engine::Stopwatch clock;
  std::vector<FitOrder> orders;
  while (next_ < total) {
    orders.clear();
    while (orders.size() < std::min<std::uint64_t>(batch_fits_, total - next_))
      orders.push_back(order(next_ + orders.size()));
    const engine::Stopwatch batch_clock;
    play_batch(context, ledger, orders);
    const std::size_t workers = fitters_.concurrent_fits();
    const bool slow = context.ranks().sum(2 * batch_clock.seconds() > patience ? 1 : 0) > 0;
    if (grows)
      batch_fits_ =
          std::clamp(slow ? batch_fits_ * 3 / 4 : batch_fits_ * 2, 4 * workers, most_batch_fits(workers));
    context.progress({label, "fits", next_, total, clock.seconds()});
    if (fitters_.shares_passes())
      context.note(fmt::format("{}: {} of {} made", label, next_, counted(total, "fit")));
    ledger.save_if_due(context);
  }
}

void Tournament::play_batch(engine::Context& context, Ledger& ledger, std::span<const FitOrder> orders) {
  const bool shared = fitters_.shares_passes();
  if (grid_.prunes_trials() || (shared && ledger.saves())) {
    for (const FitOrder& one : orders) states_.try_emplace(one.trial);
  }
  std::vector<TrialRecord> records;
  const auto state = [this](const FitOrder& one) {
    const auto found = states_.find(one.trial);
    return found != states_.end() ? &found->second : nullptr;
  };
  const auto done = [&](TrialOutcome outcome) {
    const std::lock_guard lock(mutex_);
    records.push_back(outcome.record);
    if (crowns() && beats(outcome.record, champion_.record)) champion_ = std::move(outcome);
  };
  fitters_.run(context, {orders, state, done, [&] { ledger.save_if_due(context); }});

  engine::Communicator& ranks = context.ranks();
  if (!shared && ranks.size() > 1) {
    if (grid_.prunes_trials()) agree_on_states(ranks, records);
    if (crowns()) agree_on_champion(ranks);
    records = all_records(ranks, records);
  }
  std::ranges::sort(records, {}, &TrialRecord::trial);
  ranks.together([&] {
    for (const TrialRecord& record : records) {
      if (!grid_.prunes_trials()) states_.erase(record.trial);
      if (grid_.prunes_trials()) {
        latest_[record.trial] = record;
      } else if (!is_final_fit()) {
        standings_.add(record);
        ledger.add(record);
      }
    }
    next_ += orders.size();
    fits_made_ += orders.size();
  });
}

bool Tournament::beats(const TrialRecord& record, const TrialRecord& other) const {
  if (record.failed() != other.failed()) return other.failed();
  if (record.failed()) return true;  // For its message.
  return std::pair(merit_of_start(grid_, record), other.trial) >
         std::pair(merit_of_start(grid_, other), record.trial);
}

void Tournament::agree_on_champion(engine::Communicator& ranks) {
  const std::vector<TrialRecord> all = ranks.gather(champion_.record);
  std::size_t owner = 0;
  for (std::size_t rank = 1; rank < all.size(); ++rank) owner = beats(all[rank], all[owner]) ? rank : owner;
  if (std::ranges::any_of(all, [&](const TrialRecord& one) { return beats(all[owner], one); }))
    ranks.share(champion_, static_cast<int>(owner));
}

void Tournament::agree_on_states(engine::Communicator& ranks, const std::vector<TrialRecord>& mine) {
  for (int rank = 0; rank < ranks.size(); ++rank) {
    std::vector<std::uint64_t> trials;
    std::vector<TrialState> states;
    for (std::size_t i = 0; rank == ranks.rank() && i < mine.size(); ++i)
      states.push_back(states_[trials.emplace_back(mine[i].trial)]);
    ranks.share(trials, rank);
    ranks.share(states, rank);
    for (std::size_t i = 0; i < trials.size(); ++i) states_[trials[i]] = std::move(states[i]);
  }
}

void Tournament::end_rung(const engine::Context& context, Ledger& ledger) {
  if (rung_ < grid_.halvings()) {
    const std::size_t before = contestants_.size();
    halve();
    context.note(
        fmt::format("{} of {} go on after {}", contestants_.size(),
                    counted(before, grid_.prunes_trials() ? "fit" : "candidate"),
                    counted(grid_.allowance(rung_), grid_.prunes_trials() ? "iteration" : "resample")));
  } else if (rung_ == grid_.halvings()) {
    for (const TrialRecord& record : latest_) {
      standings_.add(record);
      ledger.add(record);
    }
    contestants_.assign(standings_.failed_fits() < standings_.fits() ? 1 : 0, standings_.best());
  }
  ++rung_;
  next_ = 0;
}

void Tournament::halve() {
  const bool trials = grid_.prunes_trials();
  const std::size_t kept = (contestants_.size() + 1) / 2;
  if (trials) std::erase_if(contestants_, [this](std::uint64_t trial) { return latest_[trial].failed(); });
  std::ranges::sort(contestants_, [&](std::uint64_t one, std::uint64_t other) {
    return trials ? beats(latest_[one], latest_[other]) : standings_.before(one, other);
  });
  for (; contestants_.size() > kept; contestants_.pop_back()) {
    if (trials) latest_[contestants_.back()].pruned = true;
    if (trials) states_.erase(contestants_.back());
    if (!trials) standings_.prune(contestants_.back());
  }
  std::ranges::sort(contestants_);
}

void Tournament::transfer(engine::Archive& archive) {
  std::vector<std::uint64_t> trials;
  for (const auto& state : states_) trials.push_back(state.first);
  archive(rung_, next_, fits_made_, contestants_, standings_, latest_, champion_, trials);
  for (const std::uint64_t trial : trials) archive(states_[trial]);
}

}  // namespace mixtide::app
