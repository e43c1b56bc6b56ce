#include <mixtide/algorithms/swap_tally.hpp>

#include <algorithm>

namespace mixtide::algorithms {
namespace {

TallyDetail detail_of_swaps(const SwapTally::Form& form) {
  return {.ranking = {.cells = form.cells}, .confusion = false};
}

/// In a fixed order that the compiler can vectorise.
template <class Term>
double sum_of_lanes(const Term& term) {
  double sums[4] = {};
  for (std::size_t first = 0; first < swap_rows; first += 4) {
    for (std::size_t lane = 0; lane < 4; ++lane) sums[lane] += term(first + lane);
  }
  return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

}  // namespace

std::uint64_t SwapTally::bytes(const Form& form, std::size_t variants, int ranks) {
  const std::uint64_t sums = (variants + 1) * (engine::ExactSums::bytes_per_sum + sizeof(double));
  if (form.measure != SwapMeasure::auc) return sums;
  const std::uint64_t one = ClassTally::bytes(form.classes, detail_of_swaps(form)) + sizeof(std::mutex);
  return sums + (variants + (ranks > 1 ? 3 : 0)) * one;
}

SwapTally::SwapTally(const Form& form, std::size_t variants)
    : form_(form), sums_(variants + 1), locks_(form.measure == SwapMeasure::auc ? variants : 0) {
  for (std::size_t variant = 0; variant < locks_.size(); ++variant)
    rankings_.emplace_back(form.classes, detail_of_swaps(form));
}

void SwapTally::rank(std::size_t variant, std::span<const std::int32_t> labels,
                     std::span<const double> scores, bool joint) {
  const std::lock_guard lock(locks_[variant]);
  joint ? rankings_[variant].add(labels, scores) : rankings_[variant].add_scores(labels, scores, 0);
}

SwapTally::Result SwapTally::reduce(engine::Communicator& ranks) {
  sums_.allreduce(ranks);
  const std::size_t variants = sums_.size() - 1;
  const double count = sums_[variants];
  Result result{static_cast<std::uint64_t>(count), sums_[0] / count};
  for (std::size_t variant = 1; variant < variants; ++variant) result.drops.push_back(sums_[variant] / count);
  for (std::size_t variant = 0; variant < rankings_.size(); ++variant) {
    rankings_[variant].allreduce(ranks);
    const ClassMeasures measures = rankings_[variant].measures();
    result.auc_error = std::max(result.auc_error, measures.auc_error);
    if (variant == 0) result.baseline = measures.auc;
    if (variant > 0) result.drops[variant - 1] = result.baseline - measures.auc;
  }
  return result;
}

SwapJudge::SwapJudge(const SwapScores& scores, SwapTally& tally, engine::Range groups)
    : worker_(scores), tally_(tally), groups_(groups) {}

void SwapJudge::judge(const engine::Context& context, const engine::Piece& piece,
                      std::span<const std::int32_t> labels, std::span<double> sums) {
  for (std::size_t first = 0; first < piece.rows.size(); first += swap_rows) {
    context.check_cancelled();
    const std::size_t count = std::min<std::size_t>(swap_rows, piece.rows.size() - first);
    const std::byte* rows[swap_rows] = {};
    for (std::size_t row = 0; row < count; ++row) rows[row] = piece.values + (first + row) * piece.row_bytes;
    for (std::size_t row = 0; row < swap_rows; ++row) {
      const std::int32_t label = row >= count ? -1 : labels.empty() ? 0 : labels[first + row];
      labels_[row] = std::max(label, 0);
      counted_[row] = label >= 0 ? 1 : 0;
    }
    double room[2][swap_rows] = {};
    const double* before = measure(worker_.score({rows, count}, piece.type), 0, room[0]);
    sums.front() += sum_of_lanes([&](std::size_t row) { return counted_[row] * before[row]; });
    sums.back() += sum_of_lanes([&](std::size_t row) { return counted_[row]; });
    std::size_t variant = 1;
    for (const auto& donors : piece.donors) {
      worker_.take_donors(std::span(donors).subspan(first, count), piece.type);
      for (std::size_t group = groups_.first; group < groups_.end; ++group, ++variant) {
        const double* after = measure(worker_.swap(group), variant, room[1]);
        sums[variant] +=
            sum_of_lanes([&](std::size_t row) { return counted_[row] * (before[row] - after[row]); });
      }
    }
  }
}

const double* SwapJudge::measure(const double* scores, std::size_t variant, double* room) {
  constexpr double greatest_loss = 52 * 0.6931471805599453;  // As ClassMeasures::log_loss has it.
  const std::size_t classes = tally_.form().classes;
  switch (tally_.form().measure) {
    case SwapMeasure::score:
      return scores;
    case SwapMeasure::log_loss:
      label_losses(scores, classes, labels_, room);
      for (std::size_t row = 0; row < swap_rows; ++row) room[row] = -std::min(room[row], greatest_loss);
      break;
    case SwapMeasure::accuracy:
      for (std::size_t row = 0; row < swap_rows; ++row) {
        const auto label = static_cast<std::size_t>(labels_[row]);
        const double own = scores[label * swap_rows + row];
        int rivals = 0;
        for (std::size_t c = 0; c < classes; ++c) {
          const double other = scores[c * swap_rows + row];
          rivals +=
              static_cast<int>(other > own) + (static_cast<int>(other == own) & static_cast<int>(c < label));
        }
        room[row] = static_cast<double>(rivals == 0);
      }
      break;
    case SwapMeasure::auc:
      rank(scores, variant);
  }
  return room;
}

void SwapJudge::rank(const double* scores, std::size_t variant) {
  const std::size_t classes = tally_.form().classes;
  ranked_labels_.clear();
  ranked_scores_.clear();
  for (std::size_t row = 0; row < swap_rows; ++row) {
    if (counted_[row] == 0) continue;
    ranked_labels_.push_back(labels_[row]);
    if (classes == 2) ranked_scores_.push_back(scores[swap_rows + row] - scores[row]);
    for (std::size_t c = 0; classes > 2 && c < classes; ++c)
      ranked_scores_.push_back(scores[c * swap_rows + row]);
  }
  if (!ranked_labels_.empty()) tally_.rank(variant, ranked_labels_, ranked_scores_, classes > 2);
}

}  // namespace mixtide::algorithms
