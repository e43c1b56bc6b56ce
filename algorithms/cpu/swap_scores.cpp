#include <mixtide/algorithms/swap_scores.hpp>

#include <algorithm>
#include <cmath>
#include <utility>

#include <mixtide/algorithms/cosine.hpp>
#include <mixtide/algorithms/covariance.hpp>
#include <mixtide/engine/block.hpp>

#include "cpu/buffers.hpp"
#include "cpu/swap_routines.hpp"

namespace mixtide::algorithms {
namespace {

using cpu::SwapForm;

struct SwapShape {
  SwapForm form = SwapForm::diagonal;
  std::size_t columns = 0;
  std::size_t components = 0;
  std::size_t classes = 1;
  std::size_t matrices = 0;

  /// Of a SwapTile, in multiples of swap_rows.
  std::size_t tile_values() const {
    return 3 * columns + 3 * components + 3 * classes + 2 +
           (form == SwapForm::matrix ? components * columns : 0);
  }
};

SwapShape swap_shape(const SwapSubject& subject) {
  if (const KMeansModel* clusters = subject.clusters) {
    return {clusters->metric == Metric::cosine ? SwapForm::cosine : SwapForm::distance,
            clusters->centroids.columns, clusters->centroids.rows};
  }
  SwapShape shape{.columns = subject.mixtures[0].means.columns, .classes = subject.mixtures.size()};
  for (const GmmModel& mixture : subject.mixtures) {
    const auto weighty =
        static_cast<std::size_t>(std::ranges::count_if(mixture.weights, [](double one) { return one > 0; }));
    shape.components += weighty;
    shape.matrices += mixture.covariance == Covariance::tied ? 1 : weighty;
    if (has_matrices(mixture.covariance)) shape.form = SwapForm::matrix;
  }
  if (shape.form != SwapForm::matrix) shape.matrices = 0;
  return shape;
}

std::vector<std::size_t> starts_of_squares(const ColumnGroups& groups) {
  std::vector<std::size_t> starts{0};
  for (const auto& group : groups) starts.push_back(starts.back() + group.size() * group.size());
  return starts;
}

void add_swap_matrix(cpu::SwapModel& model, Whitening& whitening) {
  Matrix& factor = whitening.matrix;
  for (std::size_t d = 0; d < model.columns; ++d) {
    const double scale = std::sqrt(0.5 / whitening.variances[d]);
    for (std::size_t e = 0; e <= d; ++e) model.factors.push_back(factor(d, e) *= scale);
  }
  for (const auto& group : *model.groups) {
    const std::size_t start = model.squares.size();
    model.squares.resize(start + group.size() * group.size());
    for (std::size_t d = 0; d < model.columns; ++d) {
      double* square = &model.squares[start];
      for (const std::size_t i : group) {
        for (const std::size_t j : group) *square++ += i <= d && j <= d ? factor(d, i) * factor(d, j) : 0;
      }
    }
  }
}

void add_swap_class(cpu::SwapModel& model, const GmmModel& mixture, double prior) {
  std::vector<double> variances(model.columns);
  const std::size_t first = model.offsets.size();
  for (std::size_t k = 0; k < mixture.means.rows; ++k) {
    if (!(mixture.weights[k] > 0)) continue;
    const std::size_t place = model.offsets.size();
    for (std::size_t d = 0; d < model.columns; ++d) {
      model.means[d * model.components + place] = mixture.means(k, d);
      if (model.form == SwapForm::matrix) continue;
      variances[d] = variance_of(mixture, k, d);
      model.scales[d * model.components + place] = 0.5 / variances[d];
    }
    if (model.form == SwapForm::matrix) {
      if (place == first || mixture.covariance != Covariance::tied) {
        Whitening whitening = whitening_of(mixture, k);
        add_swap_matrix(model, whitening);
        variances = std::move(whitening.variances);
      }
      model.matrix_of.push_back(model.squares.size() / model.square_starts.back() - 1);
    }
    model.offsets.push_back(-log_peak(std::max(prior * mixture.weights[k], 1e-300), variances));
  }
  model.class_starts.push_back(model.offsets.size());
}

/// Rows past the last repeat it.
void transpose_into_tile(std::span<const std::byte* const> rows, engine::ElementType type,
                         std::size_t columns, double* tile) {
  constexpr std::size_t stretch = 64;  // Of columns, whose part of the tile stays in the first-level cache.
  for (std::size_t first = 0; first < columns; first += stretch) {
    const std::size_t end = std::min(first + stretch, columns);
    for (std::size_t row = 0; row < swap_rows; ++row) {
      engine::Block{.type = type, .data = rows[std::min(row, rows.size() - 1)]}.visit(
          [&](const auto* values) {
            for (std::size_t d = first; d < end; ++d) tile[d * swap_rows + row] = values[d];
          });
    }
  }
}

}  // namespace

engine::Needs SwapScores::needs(const SwapSubject& subject, const ColumnGroups& groups) {
  const SwapShape shape = swap_shape(subject);
  const std::size_t square = shape.columns * shape.columns;
  std::uint64_t values = shape.components * (2 * shape.columns + 2) + groups.size() + shape.classes;
  if (shape.matrices > 0)
    values += shape.matrices * ((square + shape.columns) / 2 + starts_of_squares(groups).back()) + 4 * square;
  return {{"packed model", values * sizeof(double)},
          {"scores", 0, (shape.tile_values() + shape.components) * swap_rows * sizeof(double)}};
}

SwapScores::SwapScores(const SwapSubject& subject, const ColumnGroups& groups)
    : model_(std::make_unique<cpu::SwapModel>()) {
  const SwapShape shape = swap_shape(subject);
  cpu::SwapModel& model = *model_;
  model = {shape.form, shape.columns, shape.components, {0}, &groups};
  model.means.resize(shape.columns * shape.components);
  if (subject.clusters != nullptr) {
    Matrix centroids = subject.clusters->centroids;
    if (shape.form == SwapForm::cosine) make_directions(centroids, "the model");
    for (std::size_t k = 0; k < shape.components; ++k) {
      for (std::size_t d = 0; d < shape.columns; ++d) model.means[d * shape.components + k] = centroids(k, d);
    }
    model.class_starts.push_back(shape.components);
    return;
  }
  if (shape.form == SwapForm::diagonal) model.scales.resize(model.means.size());
  model.square_starts = starts_of_squares(groups);
  model.factors.reserve(shape.matrices * (shape.columns * (shape.columns + 1) / 2));
  model.squares.reserve(shape.matrices * model.square_starts.back());
  for (std::size_t c = 0; c < shape.classes; ++c)
    add_swap_class(model, subject.mixtures[c], subject.priors.empty() ? 1 : subject.priors[c]);
}

SwapScores::~SwapScores() = default;

struct SwapScores::Worker::Memory {
  const cpu::SwapRoutines& routines;
  cpu::Aligned<double> values;
  cpu::Aligned<float> gaps;
  cpu::SwapTile tile = {};
};

SwapScores::Worker::Worker(const SwapScores& scores) : model_(*scores.model_) {
  const SwapShape shape{model_.form, model_.columns, model_.components, model_.class_starts.size() - 1};
  memory_ = std::make_unique<Memory>(Memory{cpu::swap_routines(shape.form),
                                            cpu::Aligned<double>(shape.tile_values() * swap_rows),
                                            cpu::Aligned<float>(shape.components * swap_rows)});
  double* next = memory_->values.data();
  const auto take = [&next](std::size_t count) { return std::exchange(next, next + count * swap_rows); };
  cpu::SwapTile& tile = memory_->tile;
  for (double** array : {&tile.own, &tile.donors, &tile.work}) *array = take(shape.columns);
  for (double** array : {&tile.costs, &tile.leads, &tile.trials}) *array = take(shape.components);
  for (double** array : {&tile.leasts, &tile.before, &tile.after}) *array = take(shape.classes);
  for (double** array : {&tile.lengths, &tile.limits}) *array = take(1);
  tile.slopes = next;
  tile.gaps = memory_->gaps.data();
}

SwapScores::Worker::~Worker() = default;

const double* SwapScores::Worker::score(std::span<const std::byte* const> rows, engine::ElementType type) {
  transpose_into_tile(rows, type, model_.columns, memory_->tile.own);
  memory_->routines.score(model_, memory_->tile);
  return memory_->tile.before;
}

void SwapScores::Worker::take_donors(std::span<const std::byte* const> rows, engine::ElementType type) {
  transpose_into_tile(rows, type, model_.columns, memory_->tile.donors);
}

const double* SwapScores::Worker::swap(std::size_t group) {
  memory_->routines.swap(model_, memory_->tile, group);
  return memory_->tile.after;
}

void label_losses(const double* joint, std::size_t classes, const std::int32_t* labels, double* losses) {
  static const auto routine = cpu::swap_routines(SwapForm::diagonal).losses;
  double labelled[swap_rows];
  for (std::size_t row = 0; row < swap_rows; ++row)
    labelled[row] = joint[static_cast<std::size_t>(labels[row]) * swap_rows + row];
  routine(joint, classes, labelled, losses);
}

}  // namespace mixtide::algorithms
