#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include <mixtide/algorithms/class_tally.hpp>
#include <mixtide/algorithms/swap_scores.hpp>
#include <mixtide/engine/context.hpp>
#include <mixtide/engine/exact_sums.hpp>
#include <mixtide/engine/permuted_rows.hpp>

/// What swaps do to a measure. A **variant** is the data as it is (variant 0), or with one group of columns
/// from the donors of one deal (1 + deal x groups + group).
namespace mixtide::algorithms {

/// Higher is better in all of them, so the log-loss has a minus sign.
enum class SwapMeasure : std::uint8_t { score, log_loss, accuracy, auc };

/// Threads share one, and its bits do not depend on the order of their calls.
class SwapTally {
 public:
  struct Form {
    SwapMeasure measure = SwapMeasure::score;
    std::size_t classes = 1;
    std::size_t cells = 0;  ///< For SwapMeasure::auc: RankingDetail::cells.
  };
  struct Result {
    std::uint64_t count = 0;    ///< Of what was measured. If it is 0, the rest is NaN.
    double baseline = 0;        ///< Of variant 0.
    std::vector<double> drops;  ///< By how much each further variant falls short of it.
    double auc_error = 0;       ///< The largest of any variant.
  };

  static std::uint64_t bytes(const Form& form, std::size_t variants, int ranks);

  SwapTally(const Form& form, std::size_t variants);

  const Form& form() const { return form_; }
  /// The sum of variant 0's scores, then for each further one the sum of their drops, and last their count.
  void add(std::span<const double> sums) { sums_.add(0, sums); }
  /// For SwapMeasure::auc. The scores are as ClassTally::add_scores() takes them, or with `joint` as add()
  /// does.
  void rank(std::size_t variant, std::span<const std::int32_t> labels, std::span<const double> scores,
            bool joint);
  /// Collective, once.
  Result reduce(engine::Communicator& ranks);

 private:
  Form form_;
  engine::ExactSums sums_;
  std::vector<ClassTally> rankings_;
  std::vector<std::mutex> locks_;
};

/// Measures all variants of the rows that one thread reads.
class SwapJudge {
 public:
  /// The arguments outlive it.
  SwapJudge(const SwapScores& scores, SwapTally& tally, engine::Range groups);

  /// Adds to `sums`, which are those of SwapTally::add(). There is a label for each row unless the measure is
  /// the score; rows with a negative one are left out.
  void judge(const engine::Context& context, const engine::Piece& piece, std::span<const std::int32_t> labels,
             std::span<double> sums);

 private:
  /// Gives the measure of each row, or else ranks them and gives zeros.
  const double* measure(const double* scores, std::size_t variant, double* room);
  void rank(const double* scores, std::size_t variant);

  SwapScores::Worker worker_;
  SwapTally& tally_;
  engine::Range groups_;
  std::int32_t labels_[swap_rows] = {};
  double counted_[swap_rows] = {};  ///< 1 or 0.
  std::vector<std::int32_t> ranked_labels_;
  std::vector<double> ranked_scores_;
};

}  // namespace mixtide::algorithms
