#include "standings.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

namespace mixtide::app {
namespace {

constexpr double normal_quantile = 1.959964;

/// At 97.5 %, to three digits. Beyond the table, by Fisher's expansion.
double student_quantile(std::size_t freedom) {
  constexpr std::array table{12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262};
  const auto n = static_cast<double>(freedom);
  return freedom <= table.size() ? table.at(freedom - 1)
                                 : normal_quantile + (2.372272 + (2.822499 + 2.555850 / n) / n) / n;
}

}  // namespace

double merit_of_start(const Grid& grid, const TrialRecord& record) {
  return grid.resamples() > 0 ? record.log_likelihood : grid.merit(record.score(grid.criterion()));
}

bool Standings::leads(const TrialRecord& record) const {
  if (record.failed() || leader_.failed()) return leader_.failed();
  return std::pair(!record.pruned, merit_of_start(grid_, record)) >
         std::pair(!leader_.pruned, merit_of_start(grid_, leader_));
}

void Standings::add(const TrialRecord& record) {
  const FitOrder order = grid_.order(record.trial);
  Tally& tally = tallies_[order.candidate];
  ++fits_;
  if (record.failed()) {
    ++tally.failed;
    if (failed_fits_++ == 0) first_error_ = record.error;
  }
  if (order.start == 0 || leads(record)) leader_ = record;
  if (order.start + 1 < grid_.starts()) return;
  if (leader_.failed()) {
    ++tally.lost;
    return;
  }
  const double score = leader_.score(grid_.criterion());
  const double gap = score - tally.mean;
  tally.mean += gap / static_cast<double>(++tally.judged);
  tally.squares += gap * (score - tally.mean);
  tally.standard_error = leader_.standard_error;
  tally.iterations += leader_.best_iteration;
  tally.pruned = leader_.pruned;
}

bool Standings::before(std::size_t candidate, std::size_t other) const {
  const auto key = [this](std::size_t index) {
    const Tally& tally = tallies_[index];
    const bool standing = !tally.pruned && tally.judged > 0;
    const std::size_t evidence = standing && 9 * tally.lost <= tally.judged ? SIZE_MAX : tally.judged;
    return std::tuple(standing, evidence, grid_.merit(tally.mean), ~index);
  };
  return key(candidate) > key(other);
}

std::size_t Standings::best() const {
  std::size_t best = 0;
  for (std::size_t candidate = 1; candidate < tallies_.size(); ++candidate)
    best = before(candidate, best) ? candidate : best;
  return best;
}

Candidate Standings::result(std::size_t candidate) const {
  const Tally& tally = tallies_[candidate];
  double margin = TrialRecord::unmeasured;
  if (grid_.resamples() == 0) {
    margin = normal_quantile * tally.standard_error;
  } else if (tally.judged > 1) {
    // The spread of bootstrap resamples is itself the standard error.
    const auto count = static_cast<double>(tally.judged);
    margin = student_quantile(tally.judged - 1) *
             std::sqrt(tally.squares / (count - 1) / (grid_.options().folds > 0 ? count : 1));
  }
  Candidate result = grid_.candidates()[candidate];
  result.score = tally.judged > 0 ? tally.mean : TrialRecord::unmeasured;
  result.low = result.score - margin;
  result.high = result.score + margin;
  if (grid_.per_label() && result.low < 0) result.low = 0;
  if (grid_.per_label() && result.high > 1) result.high = 1;
  result.judged = tally.judged;
  result.failed_fits = tally.failed;
  result.pruned = tally.pruned && tally.judged > 0;
  return result;
}

std::size_t Standings::usual_iterations(std::size_t candidate) const {
  const Tally& tally = tallies_[candidate];
  return (tally.iterations + tally.judged / 2) / tally.judged;
}

}  // namespace mixtide::app
