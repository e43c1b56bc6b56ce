#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "trial.hpp"

namespace mixtide::app {

/// How each candidate has done so far. It keeps nothing for a fit, so it does not grow with their number.
class Standings {
 public:
  explicit Standings(const Grid& grid) : grid_(grid), tallies_(grid.candidates().size()) {}

  /// In the order of the trials, and all starts of a candidate on a resample together.
  void add(const TrialRecord& record);
  void prune(std::size_t candidate) { tallies_[candidate].pruned = true; }

  /// Those that were not pruned come first, then the better. But one that was pruned, or that failed on more
  /// than a tenth of its resamples, follows all that were judged on more.
  bool before(std::size_t candidate, std::size_t other) const;
  std::size_t best() const;
  Candidate result(std::size_t candidate) const;
  /// After how many iterations its models were kept, on average.
  std::size_t usual_iterations(std::size_t candidate) const;

  std::uint64_t fits() const { return fits_; }
  std::uint64_t failed_fits() const { return failed_fits_; }
  const std::string& first_error() const { return first_error_; }

  void transfer(engine::Archive& archive) { archive(tallies_, leader_, fits_, failed_fits_, first_error_); }

 private:
  struct Tally {
    std::size_t judged = 0;
    std::size_t lost = 0;  ///< Resamples on which every start failed.
    double mean = 0;
    double squares = 0;  ///< About the mean.
    double standard_error = 0;
    std::uint64_t iterations = 0;
    std::uint64_t failed = 0;
    bool pruned = false;
  };

  bool leads(const TrialRecord& record) const;

  const Grid& grid_;
  std::vector<Tally> tallies_;
  TrialRecord leader_;  ///< Of the starts under way.
  std::uint64_t fits_ = 0;
  std::uint64_t failed_fits_ = 0;
  std::string first_error_;
};

/// What decides among the starts of a candidate; more is better. Rows that judge a resample have no say in
/// it.
double merit_of_start(const Grid& grid, const TrialRecord& record);

}  // namespace mixtide::app
