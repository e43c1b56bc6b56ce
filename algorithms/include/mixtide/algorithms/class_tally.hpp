#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <mixtide/algorithms/ranking.hpp>
#include <mixtide/classifier.hpp>
#include <mixtide/engine/communicator.hpp>

namespace mixtide::algorithms {

/// How much a ClassTally may keep.
struct TallyDetail {
  /// For each Ranking: one for two classes, else one a class. With no cells, AUC and EER are not measured.
  RankingDetail ranking = {};
  bool confusion = true;
};

/// Gathers a classifier's measures. It begins at a few hundred bytes and grows with what it is given. Without
/// RankingDetail::sketch, its bits depend on the rows alone, however they are grouped, ordered or merged. For
/// one thread at a time.
class ClassTally {
 public:
  static constexpr std::size_t most_confused_classes = 1024;
  /// At its peak, for up to `most_rows`. allreduce() takes three times as much.
  static std::uint64_t bytes(std::size_t classes, const TallyDetail& detail,
                             std::uint64_t most_rows = UINT64_MAX);

  ClassTally() = default;
  explicit ClassTally(std::size_t classes, const TallyDetail& detail = {});

  /// `joint` is rows x classes: log prior plus log-likelihood, give or take a constant for each row. Rows
  /// with a negative label are left out. They are ranked by probability, in a form that does not saturate.
  void add(std::span<const std::int32_t> labels, std::span<const double> joint);
  /// Any model's scores, without NaN: rows x classes, or for two classes one a row that predicts the second
  /// above `threshold`. They are ranked as they are.
  void add_scores(std::span<const std::int32_t> labels, std::span<const double> scores, double threshold);
  void merge(const ClassTally& other);
  /// Collective. Gives every rank the tally of all.
  void allreduce(engine::Communicator& ranks);

  std::size_t classes() const { return classes_; }
  std::uint64_t rows() const { return rows_; }
  ClassMeasures measures() const { return measures(estimates()); }
  /// One for each Ranking.
  std::vector<RankingEstimate> estimates() const;
  ClassMeasures measures(std::span<const RankingEstimate> estimates) const;

  void transfer(engine::Archive& archive);

 private:
  void count(std::int32_t label, std::size_t predicted, double loss);
  /// Gives each Ranking its column of `scores`; a single one gets the last.
  void rank(std::span<const std::int32_t> labels, std::span<const double> scores);

  std::size_t classes_ = 0;
  std::uint64_t rows_ = 0;
  std::uint64_t correct_ = 0;
  __uint128_t loss_ = 0;  ///< In fixed point.
  bool probabilities_ = true;
  std::vector<std::uint64_t> confusion_;
  std::vector<Ranking> rankings_;
};

/// Turns one row's joint log-likelihoods into log-probabilities. Returns the logarithm of their sum.
double to_log_probabilities(std::span<double> joint);

}  // namespace mixtide::algorithms
