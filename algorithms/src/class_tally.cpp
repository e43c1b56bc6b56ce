#include <mixtide/algorithms/class_tally.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include <mixtide/algorithms/portable_math.hpp>

namespace mixtide::algorithms {
namespace {

constexpr double largest_row_loss = 52 * std::numbers::ln2;
constexpr double row_loss_unit = 0x1p-57;
/// So many scores are ranked at a time.
constexpr std::size_t ranked_at_once = 2048;

std::size_t rankings_of(std::size_t classes, const TallyDetail& detail) {
  return detail.ranking.cells == 0 ? 0 : classes == 2 ? 1 : classes;
}

std::size_t confusions_of(std::size_t classes, const TallyDetail& detail) {
  return detail.confusion && classes <= ClassTally::most_confused_classes ? classes * classes : 0;
}

/// One row's soft-max, in a form that resolves probabilities near 1 too.
class RowOdds {
 public:
  explicit RowOdds(std::span<const double> joint)
      : joint_(joint), best_(static_cast<std::size_t>(std::ranges::max_element(joint) - joint.begin())) {
    std::size_t second = best_ == 0 ? 1 : 0;
    for (std::size_t i = 0; i < joint.size(); ++i) {
      if (i != best_ && joint[i] > joint[second]) second = i;
    }
    double others = 1;
    for (std::size_t i = 0; i < joint.size(); ++i) {
      if (i != best_ && i != second && joint[i] - joint[second] > -50)
        others += portable_exp(joint[i] - joint[second]);
    }
    against_ = joint[second] - joint[best_] + (others > 1 ? portable_log(others) : 0);
    const double rest = portable_exp(against_);
    const double sum = 1 + rest;
    excess_ = sum == 1 ? rest : portable_log(sum) * (rest / (sum - 1));
  }

  std::size_t best() const { return best_; }
  double log_sum() const { return joint_[best_] + excess_; }
  double log_probability(std::size_t i) const { return joint_[i] - joint_[best_] - excess_; }
  /// Rises with p: it is ln 2p up to a half, and -ln 2(1 - p) above.
  double score(std::size_t i) const {
    return i == best_ && against_ < 0 ? excess_ - against_ - std::numbers::ln2
                                      : log_probability(i) + std::numbers::ln2;
  }

 private:
  std::span<const double> joint_;
  std::size_t best_;
  double against_ = 0;  ///< The log-odds against the best.
  double excess_ = 0;   ///< Minus its log-probability.
};

/// Allows for a soft-max that was rounded to 16 bits.
bool are_probabilities(std::span<const double> row) {
  double sum = 0;
  for (const double score : row) {
    if (!(score >= 0 && score <= 1)) return false;
    sum += score;
  }
  return row.size() == 1 || std::fabs(sum - 1) <= 0.01;
}

}  // namespace

std::uint64_t ClassTally::bytes(std::size_t classes, const TallyDetail& detail, std::uint64_t most_rows) {
  const std::uint64_t cells =
      std::min<std::uint64_t>(detail.ranking.cells, std::max<std::uint64_t>(most_rows, 4));
  const std::uint64_t table = 2 * std::bit_ceil(cells) * sizeof(ScoreCell);
  const std::uint64_t each =
      sizeof(Ranking) + table + 2 * RankSketch::bytes(detail.ranking.sketch, most_rows);
  // One table at a time is being rebuilt or merged.
  return sizeof(ClassTally) + rankings_of(classes, detail) * each + table +
         confusions_of(classes, detail) * sizeof(std::uint64_t);
}

ClassTally::ClassTally(std::size_t classes, const TallyDetail& detail)
    : classes_(classes),
      confusion_(confusions_of(classes, detail)),
      rankings_(rankings_of(classes, detail), Ranking(detail.ranking)) {}

inline void ClassTally::count(std::int32_t label, std::size_t predicted, double loss) {
  const auto truth = static_cast<std::size_t>(label);
  ++rows_;
  correct_ += truth == predicted ? 1 : 0;
  loss_ += static_cast<std::uint64_t>((loss < largest_row_loss ? std::max(loss, 0.0) : largest_row_loss) /
                                      row_loss_unit);
  if (!confusion_.empty()) ++confusion_[truth * classes_ + predicted];
}

void ClassTally::rank(std::span<const std::int32_t> labels, std::span<const double> scores) {
  const std::size_t columns = scores.size() / labels.size();
  std::array<std::array<double, ranked_at_once>, 2> kinds;
  for (std::size_t index = 0; index < rankings_.size(); ++index) {
    const std::size_t column = columns - rankings_.size() + index;
    const auto target = static_cast<std::int32_t>(classes_ - rankings_.size() + index);
    std::array<std::size_t, 2> counts{};
    for (std::size_t row = 0; row < labels.size(); ++row) {
      const std::size_t kind = labels[row] == target ? 1 : 0;
      if (labels[row] >= 0) kinds[kind][counts[kind]++] = scores[row * columns + column];
    }
    for (const std::size_t kind : {0, 1}) rankings_[index].add({kinds[kind].data(), counts[kind]}, kind == 1);
  }
}

void ClassTally::add(std::span<const std::int32_t> labels, std::span<const double> joint) {
  const std::size_t width = rankings_.size();
  const std::size_t step = std::clamp<std::size_t>((1 << 15) / classes_, 1, ranked_at_once);
  std::vector<double> scores(std::min(step, labels.size()) * width);
  for (std::size_t first = 0; first < labels.size(); first += step) {
    const std::span part = labels.subspan(first, std::min(step, labels.size() - first));
    for (std::size_t row = 0; row < part.size(); ++row) {
      if (part[row] < 0) continue;
      const RowOdds odds(joint.subspan((first + row) * classes_, classes_));
      count(part[row], odds.best(), -odds.log_probability(static_cast<std::size_t>(part[row])));
      for (std::size_t i = 0; i < width; ++i) scores[row * width + i] = odds.score(classes_ - width + i);
    }
    rank(part, std::span(scores).first(part.size() * width));
  }
}

void ClassTally::add_scores(std::span<const std::int32_t> labels, std::span<const double> scores,
                            double threshold) {
  if (labels.empty()) return;
  const std::size_t columns = scores.size() / labels.size();
  for (std::size_t first = 0; first < labels.size(); first += ranked_at_once) {
    const std::size_t end = std::min(first + ranked_at_once, labels.size());
    for (std::size_t row = first; row < end; ++row) {
      const std::int32_t label = labels[row];
      const std::span own = scores.subspan(row * columns, columns);
      probabilities_ = probabilities_ && are_probabilities(own);
      const double chance = columns > 1  ? own[static_cast<std::size_t>(label)]
                            : label == 1 ? own[0]
                                         : 1 - own[0];
      const std::ptrdiff_t predicted = columns > 1          ? std::ranges::max_element(own) - own.begin()
                                       : own[0] > threshold ? 1
                                                            : 0;
      count(label, static_cast<std::size_t>(predicted), probabilities_ ? -portable_log(chance) : 0);
    }
    rank(labels.subspan(first, end - first), scores.subspan(first * columns, (end - first) * columns));
  }
}

void ClassTally::merge(const ClassTally& other) {
  rows_ += other.rows_;
  correct_ += other.correct_;
  loss_ += other.loss_;
  probabilities_ = probabilities_ && other.probabilities_;
  for (std::size_t i = 0; i < confusion_.size(); ++i) confusion_[i] += other.confusion_.at(i);
  for (std::size_t i = 0; i < rankings_.size(); ++i) rankings_[i].merge(other.rankings_.at(i));
}

// A running total goes from rank to rank.
void ClassTally::allreduce(engine::Communicator& ranks) {
  for (int rank = 0; rank + 1 < ranks.size(); ++rank) {
    ClassTally total = rank == ranks.rank() ? std::move(*this) : ClassTally();
    ranks.share(total, rank);
    if (rank + 1 == ranks.rank()) merge(total);
  }
  ranks.share(*this, ranks.size() - 1);
}

std::vector<RankingEstimate> ClassTally::estimates() const {
  std::vector<RankingEstimate> all;
  for (const Ranking& ranking : rankings_) all.push_back(ranking.estimate());
  return all;
}

ClassMeasures ClassTally::measures(std::span<const RankingEstimate> estimates) const {
  constexpr double unknown = std::numeric_limits<double>::quiet_NaN();
  const auto mean = [&](double sum, std::uint64_t count) {
    return count > 0 ? sum / static_cast<double>(count) : unknown;
  };
  RankingEstimate sums;
  std::uint64_t measured = 0;
  for (const RankingEstimate& one : estimates) {
    if (std::isnan(one.auc)) continue;
    sums = {{},
            sums.auc + one.auc,
            sums.auc_error + one.auc_error,
            sums.eer + one.eer,
            sums.eer_error + one.eer_error};
    ++measured;
  }
  return {rows_,
          mean(static_cast<double>(correct_), rows_),
          probabilities_ ? mean(static_cast<double>(loss_) * row_loss_unit, rows_) : unknown,
          mean(sums.auc, measured),
          mean(sums.auc_error, measured),
          mean(sums.eer, measured),
          mean(sums.eer_error, measured),
          confusion_};
}

void ClassTally::transfer(engine::Archive& archive) {
  archive(classes_, rows_, correct_, loss_, probabilities_, confusion_, rankings_);
  if ((!confusion_.empty() && confusion_.size() != classes_ * classes_) || rankings_.size() > classes_)
    throw Error("a tally of scores is damaged");
}

double to_log_probabilities(std::span<double> joint) {
  const RowOdds odds(joint);
  const double log_sum = odds.log_sum();
  for (std::size_t i = 0; i < joint.size(); ++i) {
    if (i != odds.best()) joint[i] = odds.log_probability(i);
  }
  joint[odds.best()] = odds.log_probability(odds.best());
  return log_sum;
}

}  // namespace mixtide::algorithms
