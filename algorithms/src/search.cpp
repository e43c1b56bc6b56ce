#include "src/search.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <queue>

#include "src/merging.hpp"

namespace mixtide::algorithms {
namespace {

/// Until it has done this many multiply-adds, about a second's worth, a search is patient and values small
/// gains. After that it goes on only while its moves gain much.
constexpr double patient_work = 0x1p34;
/// A round of so many is dear.
constexpr double hurried_work = 0x1p37;
constexpr std::size_t most_patient_rounds = 30;
constexpr std::size_t least_search_rounds = 2;
constexpr std::size_t most_search_rounds = 8;
/// A patient search ends after three rounds in a row without a gain, or two that found nothing to move.
constexpr std::size_t most_doubt = 6;
constexpr std::size_t doubt_without_gain = 2;
constexpr std::size_t doubt_without_moves = 3;
/// Gains in log-likelihood, for each row of an average component: of a round, and of each of its moves.
constexpr double small_round_gain = 0.1;
constexpr double large_move_gain = 0.5;
/// A move is clear if its split gains this many times what the dearest merge loses.
constexpr double clear_move_ratio = 3;
constexpr double first_split_favour = 8;

}  // namespace

std::vector<std::uint32_t> choose_parents(std::span<const double> promise, std::size_t count) {
  std::priority_queue<std::pair<double, std::uint32_t>> claims;
  for (std::uint32_t k = 0; k < promise.size(); ++k) {
    if (promise[k] > 0) claims.emplace(first_split_favour * promise[k], k);
  }
  std::vector<std::uint32_t> parents;
  std::vector<double> splits(promise.size());
  while (parents.size() < count && !claims.empty()) {
    const std::uint32_t k = parents.emplace_back(claims.top().second);
    claims.pop();
    claims.emplace(promise[k] / ++splits[k], k);
  }
  std::ranges::sort(parents);
  return parents;
}

std::size_t Search::most_splits(std::size_t count, std::size_t parameters) {
  return std::clamp((std::size_t{1} << 16) / (parameters + 8), (count + 7) / 8, count);
}

bool Search::step(const Workspace& work) {
  const Plan plan = this->plan(work);
  const std::size_t steps = round_ == 0 ? plan.first_steps : 1 + plan.split_steps + plan.settling_steps;
  const std::size_t step = steps_++;
  const engine::Pass pass{fmt::format("{}, round {}, step {}/{}", plan.label, round_, steps_, steps),
                          steps - step};
  const engine::Random random = random_.stream(round_).stream(step);
  if (round_ > 0 && step == 0) {
    std::vector<double> promises = promise(work);
    // So that all get their turn.
    for (std::size_t k = 0; k < promises.size(); ++k)
      promises[k] = std::ldexp(promises[k], -2 * failures_[k]);
    parents_ = choose_parents(promises, plan.splits);
    if (parents_.empty()) return true;
    split(work, pass, parents_, random);
    return false;
  }
  const std::optional<double> score = refine(work, pass, steps_ == steps);
  if (!score) {
    --steps_;
    return false;
  }
  if (round_ > 0 && step == plan.split_steps) {
    merge(work, random);
    if (plan.may_hurry && round_work(work, plan) > hurried_work && clear_moves_ == 0 && has_few_moves(plan)) {
      // The updates of this round are kept, and ordinary iterations settle the rest.
      work.context.detail(
          fmt::format("{}, round {}: {} of {} splits lasted, none clearly, so the search ends", plan.label,
                      round_, moves_, parents_.size()));
      return true;
    }
    if (moves_ == 0) return judge(work, plan, best_score_);
  }
  return steps_ == steps && judge(work, plan, *score);
}

void Search::merge(const Workspace& work, engine::Random random) {
  const auto count = static_cast<std::uint32_t>(failures_.size());
  const std::size_t items = count + parents_.size();
  std::vector<MergePair> pairs = neighbour_pairs(work, begin_merging(work), random);
  std::vector<double> gains;
  for (std::uint32_t i = 0; i < parents_.size(); ++i) {
    pairs.push_back({0, parents_[i], count + i});
    gains.push_back(cost(parents_[i], count + i));
  }
  const Merged merged = merge_cheapest(work.context, items, std::move(pairs), parents_.size(),
                                       {[this](std::size_t a, std::size_t b) { return cost(a, b); },
                                        [this](std::size_t a, std::size_t b) { join(a, b); }});

  moves_ = clear_moves_ = 0;
  std::vector<bool> changed(items);
  for (std::size_t i = 0; i < parents_.size(); ++i) {
    if (i == 0 || parents_[i] != parents_[i - 1]) ++failures_[parents_[i]];
    if (merged.into[parents_[i]] == merged.into[count + i]) continue;
    changed[parents_[i]] = true;
    ++moves_;
    clear_moves_ += gains[i] > clear_move_ratio * merged.dearest ? 1 : 0;
  }
  std::vector<std::uint32_t> kept;
  next_failures_.clear();
  for (std::uint32_t item = 0; item < items; ++item) {
    if (merged.into[item] != item) continue;
    kept.push_back(item);
    next_failures_.push_back(item < count && !changed[item] ? failures_[item] : 0);
  }
  end_merging(kept);
}

double Search::round_work(const Workspace& work, const Plan& plan) {
  const std::size_t components =
      plan.split_steps * (plan.count + plan.splits) + (plan.settling_steps + 1) * plan.count;
  return static_cast<double>(work.data.rows()) * static_cast<double>(components * (plan.parameters + 8));
}

bool Search::judge(const Workspace& work, const Plan& plan, double score) {
  const std::size_t round = round_++;
  steps_ = 0;
  const double gain = score - best_score_;
  const bool better = round == 0 || gain > 0;
  if (better) {
    best_score_ = score;
    keep_as_best();
  } else {
    return_to_best();
  }
  if (round == 0) return std::isinf(score);
  if (better) failures_.swap(next_failures_);
  work.context.detail(fmt::format("{}, round {}: {} of {} splits lasted, {} clearly; gain {:.4g} a row{}",
                                  plan.label, round, moves_, parents_.size(), clear_moves_, gain,
                                  better ? "" : ", so it is undone"));

  const bool patient = static_cast<double>(round) * round_work(work, plan) < patient_work;
  const double enough = patient ? small_round_gain : large_move_gain * static_cast<double>(moves_);
  // With few moves the gain is that of the updates, which ordinary iterations give more cheaply.
  const bool gains = gain * static_cast<double>(plan.count) > enough && (patient || !has_few_moves(plan));
  const bool fruitful = better && (clear_moves_ > 0 || gains);
  doubt_ = fruitful ? 0 : doubt_ + (moves_ > 0 ? doubt_without_gain : doubt_without_moves);
  if (std::isinf(score)) return true;
  if (patient) return doubt_ >= most_doubt || round >= most_patient_rounds;
  return round >= (doubt_ > 0 ? least_search_rounds : most_search_rounds);
}

void Search::transfer_search(engine::Archive& archive) {
  archive(round_, steps_, best_score_, doubt_, moves_, clear_moves_, parents_, failures_, next_failures_);
}

}  // namespace mixtide::algorithms
