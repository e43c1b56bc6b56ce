#include "src/split_merge.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <mixtide/algorithms/covariance.hpp>
#include <mixtide/algorithms/frame.hpp>
#include <mixtide/limits.hpp>

#include "src/em.hpp"
#include "src/matrices.hpp"
#include "src/merging.hpp"
#include "src/symmetric.hpp"

namespace mixtide::algorithms {
namespace {

std::size_t component_parameters(Covariance form, std::size_t columns) {
  return columns + (form == Covariance::full ? columns * columns : columns);
}

void move_towards(Matrix& matrix, std::size_t row, std::size_t other, double share) {
  for (std::size_t d = 0; d < matrix.columns; ++d)
    matrix(row, d) += share * (matrix(other, d) - matrix(row, d));
}

/// Parts two equal components with full covariance along their longest axis, in the frame's units, and
/// narrows them so that together they have the same moments. From a random direction EM would part them very
/// slowly.
void part_along_axis(GmmModel& model, std::size_t first, std::size_t second, const Frame& frame,
                     engine::Random random) {
  constexpr std::size_t power_steps = 8;
  constexpr double reach = 0.8;  // In deviations: the mean of half a Gaussian.
  const std::size_t columns = model.means.columns;
  const std::span<double> covariance = model.covariances.row(first);
  std::vector<double> probe(columns);
  std::vector<double> shift(columns);
  for (std::size_t d = 0; d < columns; ++d) probe[d] = (random.uniform(d) - 0.5) * frame.scale[d];
  for (std::size_t step = 0; step < power_steps; ++step) {
    for (std::size_t d = 0; d < columns; ++d)
      shift[d] = std::inner_product(probe.begin(), probe.end(), &covariance[d * columns], 0.0);
    const double variance = std::inner_product(probe.begin(), probe.end(), shift.begin(), 0.0);
    if (!(variance > 0 && std::isfinite(variance))) return;
    for (std::size_t d = 0; d < columns; ++d) {
      shift[d] *= reach / std::sqrt(variance);
      probe[d] = shift[d] * frame.scale[d] * frame.scale[d];
    }
  }
  for (std::size_t d = 0; d < columns; ++d) {
    model.means(first, d) -= shift[d];
    model.means(second, d) += shift[d];
    for (std::size_t e = 0; e < columns; ++e) covariance[d * columns + e] -= shift[d] * shift[e];
  }
  set_row(model.covariances, second, covariance);
}

}  // namespace

void split_components(GmmModel& model, std::span<const std::uint32_t> parents, const VarianceRule& rule,
                      engine::Random random) {
  const std::size_t count = model.means.rows + parents.size();
  model.means.values.reserve(count * model.means.columns);
  model.covariances.values.reserve(covariance_values(model.covariance, count, model.means.columns));
  // In each column, so that it is about one deviation in all.
  const double distance = 1 / std::sqrt(static_cast<double>(model.means.columns));
  const bool full = model.covariance == Covariance::full;
  const Frame frame = frame_of_mixture(model);
  for (const std::uint32_t parent : parents) {
    const std::size_t half = model.means.rows;
    split_component(model, parent, half, Update{}, rule, random, full ? 0 : distance);
    if (full) part_along_axis(model, parent, half, frame, random.stream(half));
  }
}

std::size_t SplitMerge::most_components(Covariance form, std::size_t count, std::size_t columns) {
  return count + std::min(most_splits(count, component_parameters(form, columns)), (count + 1) / 2);
}

engine::Need SplitMerge::need(Covariance form, std::size_t count, std::size_t columns) {
  const std::size_t most = most_components(form, count, columns);
  // The best model stands where EM has its start, and the points where it has its next model.
  engine::Need need = merging_need(most, columns);
  need.bytes += em_need(form, most, columns).bytes;
  return need;
}

void SplitMerge::begin(GmmModel start) {
  model_ = with_covariance(std::move(start), options_.covariance.value_or(Covariance::diagonal));
  floor_singular(model_, rule_);
}

Search::Plan SplitMerge::plan(const Workspace& work) const {
  const std::size_t count = options_.components;
  const std::size_t columns = work.data.columns();
  return {.label = "split and merge",
          .count = count,
          .parameters = component_parameters(model_.covariance, columns),
          .splits = most_components(model_.covariance, count, columns) - count,
          .first_steps = 3,
          .split_steps = 4,
          .settling_steps = 3,
          .may_hurry = true};
}

std::optional<double> SplitMerge::refine(const Workspace& work, const engine::Pass& pass, bool /*judged*/) {
  const bool shortlist =
      options_.shortlist && work.shortlists != nullptr && model_.means.rows <= limits::components;
  Shortlists* lists = shortlist && lists_.prepare(work, model_) ? &lists_ : nullptr;
  EmStep step = em_step(work, pass, model_, options_, rule_, lists);
  if (step.refused) return std::nullopt;
  model_ = std::move(step.next);
  if (shortlist) lists_.record(model_, false);
  return step.score;
}

void SplitMerge::return_to_best() {
  model_ = best_;
  lists_.renew();
}

double SplitMerge::thin_weight(const Workspace& work) const {
  const std::size_t rows = 8 + (model_.covariance == Covariance::full ? 2 * model_.means.columns : 0);
  return static_cast<double>(rows) * count_unit(work.data) / work.data.weight();
}

std::vector<double> SplitMerge::promise(const Workspace& work) const {
  std::vector<double> promises = model_.weights;
  for (std::size_t k = 0; k < promises.size(); ++k) {
    if (promises[k] < 2 * thin_weight(work) || !rule_.has_spread(model_, k)) promises[k] = 0;
  }
  return promises;
}

void SplitMerge::split(const Workspace& /*work*/, const engine::Pass& /*pass*/,
                       std::span<const std::uint32_t> parents, engine::Random random) {
  split_components(model_, parents, rule_, random);
  lists_.renew();
}

const Matrix& SplitMerge::begin_merging(const Workspace& work) {
  const Matrix& means = model_.means;
  thin_weight_ = thin_weight(work);
  points_ = Matrix(means.rows, means.columns);
  if (model_.covariance == Covariance::tied) {
    const Whitening whitening = whitening_of(model_, 0);
    for (std::size_t k = 0; k < means.rows; ++k) {
      for (std::size_t d = 0; d < means.columns; ++d) {
        for (std::size_t e = 0; e <= d; ++e)
          points_(k, d) += whitening.matrix(d, e) * (means(k, e) - means(0, e));
        points_(k, d) /= std::sqrt(whitening.variances[d]);
      }
    }
    return points_;
  }
  const Frame frame = frame_of_mixture(model_);
  for (std::size_t k = 0; k < means.rows; ++k) {
    heights_.push_back(height(model_.covariances.row(k)));
    for (std::size_t d = 0; d < means.columns; ++d)
      points_(k, d) = (means(k, d) - frame.centre[d]) * frame.scale[d];
  }
  return points_;
}

double SplitMerge::share_of_second(std::size_t first, std::size_t second) const {
  const double total = model_.weights[first] + model_.weights[second];
  return total > 0 ? model_.weights[second] / total : 0;
}

std::vector<double> SplitMerge::joint_covariance(std::size_t first, std::size_t second) const {
  const double share = share_of_second(first, second);
  const std::size_t columns = model_.means.columns;
  std::vector<double> joint(model_.covariances.columns);
  for (std::size_t i = 0; i < joint.size(); ++i)
    joint[i] = (1 - share) * model_.covariances(first, i) + share * model_.covariances(second, i);
  const auto gap = [&](std::size_t d) { return model_.means(first, d) - model_.means(second, d); };
  const double spread = share * (1 - share);
  for (std::size_t d = 0; d < columns; ++d) {
    if (model_.covariance == Covariance::full) {
      for (std::size_t e = 0; e < columns; ++e) joint[d * columns + e] += spread * (gap(d) * gap(e));
    } else if (model_.covariance == Covariance::spherical) {
      joint[0] += spread * gap(d) * gap(d) / static_cast<double>(columns);
    } else {
      joint[d] += spread * gap(d) * gap(d);
    }
  }
  return joint;
}

double SplitMerge::height(std::span<const double> covariance) const {
  const std::size_t columns = model_.means.columns;
  if (model_.covariance == Covariance::diagonal) return log_peak(1, covariance);
  if (model_.covariance == Covariance::spherical)
    return static_cast<double>(columns) * log_peak(1, covariance);
  Matrix matrix(columns, columns);
  std::ranges::copy(covariance, matrix.values.begin());
  if (const std::optional<Factors> factors = factorise(matrix)) return log_peak(1, factors->pivots);
  std::vector<double> diagonal(columns);
  for (std::size_t d = 0; d < columns; ++d) diagonal[d] = matrix(d, d);
  return log_peak(1, diagonal);
}

double SplitMerge::cost(std::size_t first, std::size_t second) const {
  if (model_.covariance == Covariance::tied) {
    return model_.weights[first] * share_of_second(first, second) *
           squared_gap(points_.row(first), points_.row(second)) / 2;
  }
  const double joint = height(joint_covariance(first, second));
  // A component that collapses onto a few rows gains likelihood that no other data will confirm.
  const auto loss = [&](std::size_t k) {
    return model_.weights[k] < thin_weight_ ? 0 : model_.weights[k] * (heights_[k] - joint);
  };
  return loss(first) + loss(second);
}

void SplitMerge::join(std::size_t first, std::size_t second) {
  if (model_.covariance != Covariance::tied) {
    set_row(model_.covariances, first, joint_covariance(first, second));
    heights_[first] = height(model_.covariances.row(first));
  }
  move_towards(model_.means, first, second, share_of_second(first, second));
  move_towards(points_, first, second, share_of_second(first, second));
  model_.weights[first] += model_.weights[second];
}

void SplitMerge::end_merging(std::span<const std::uint32_t> kept) {
  points_ = {};
  heights_ = {};
  keep_rows(model_.means, kept);
  if (model_.covariance != Covariance::tied) keep_rows(model_.covariances, kept);
  for (std::size_t k = 0; k < kept.size(); ++k) model_.weights[k] = model_.weights[kept[k]];
  model_.weights.resize(kept.size());
  lists_.renew();
  floor_singular(model_, rule_);
}

GmmModel SplitMerge::take_model() {
  best_ = {};
  lists_.renew();
  return std::exchange(model_, {});
}

void SplitMerge::transfer(engine::Archive& archive) {
  transfer_search(archive);
  transfer_mixture(archive, model_);
  transfer_mixture(archive, best_);
  if (options_.shortlist) archive(lists_);
}

}  // namespace mixtide::algorithms
