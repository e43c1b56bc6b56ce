#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include <mixtide/algorithms/mixture_sums.hpp>
#include <mixtide/algorithms/portable_math.hpp>

#include "cpu/kernels.hpp"
#include "cpu/posteriors.hpp"

/// What the E-steps of all forms of covariance have in common.
namespace mixtide::algorithms::cpu {

/// What a kernel's threads share.
template <class Packed>
struct Mixture {
  Mixture(const Routines& table, const GmmModel& model, MixtureRequest request)
      : routines(table),
        packed(table, model, request.careful, request.moments != Moments::none),
        layout(model, request.moments),
        posteriors(request.posteriors),
        sink(std::move(request.sink)) {}

  const Routines& routines;
  Packed packed;
  MixtureLayout layout;
  std::size_t posteriors;
  RowSink sink;
};

/// One block's results by row.
template <class T>
class RowResults {
 public:
  static std::size_t bytes(const Workload& workload) {
    return workload.block_rows * (12 + 8 * workload.posteriors) + workload.components * sizeof(Ranked);
  }

  RowResults(std::size_t wanted, std::size_t components)
      : wanted_(wanted == every_posterior ? 0 : wanted),
        unranked_(wanted == every_posterior ? components : 0) {}

  void begin(std::size_t rows) {
    assignments_.resize(rows);
    scores_.resize(rows);
    posteriors_.resize(rows * wanted_);
    components_.resize(rows * wanted_);
    all_.assign(rows * unranked_, 0);
  }

  /// Calls normalise() for the chunk that begins at row `first`, and returns its result.
  double normalise(Posteriors<T>& chunk, std::size_t first, std::size_t rows) {
    for (std::size_t row = 0; wanted_ > 0 && row < rows; ++row) rank(chunk, row, (first + row) * wanted_);
    const double sum = chunk.normalise(&assignments_[first]);
    for (std::size_t row = 0; row < rows; ++row) {
      scores_[first + row] = chunk.log_likelihood(row);
      for (float& posterior : std::span(posteriors_).subspan((first + row) * wanted_, wanted_)) {
        posterior = static_cast<float>(posterior * chunk.best_posterior(row));
      }
    }
    for (std::size_t slot = 0; slot < unranked_; ++slot) {
      double* column = &all_[first * unranked_ + chunk.components()[slot]];
      chunk.for_each(slot, [&](std::size_t row, T posterior) { column[row * unranked_] = posterior; });
    }
    return sum;
  }

  RowScores from(std::uint64_t first_row) const {
    return {first_row, assignments_, scores_, posteriors_, components_, all_};
  }

 private:
  using Ranked = std::pair<T, std::uint32_t>;  ///< How far below the best, and the component.

  void rank(const Posteriors<T>& chunk, std::size_t row, std::size_t place) {
    ranked_.resize(chunk.components().size());
    for (std::size_t slot = 0; slot < ranked_.size(); ++slot) {
      ranked_[slot] = {-chunk.relative_score(slot, row), chunk.components()[slot]};
    }
    std::ranges::partial_sort(ranked_, ranked_.begin() + static_cast<std::ptrdiff_t>(wanted_));
    for (std::size_t i = 0; i < wanted_; ++i) {
      posteriors_[place + i] = static_cast<float>(portable_exp(-ranked_[i].first));
      components_[place + i] = static_cast<std::int32_t>(ranked_[i].second);
    }
  }

  std::size_t wanted_;
  std::size_t unranked_;
  std::vector<std::int32_t> assignments_;
  std::vector<double> scores_;
  std::vector<float> posteriors_;
  std::vector<std::int32_t> components_;
  std::vector<Ranked> ranked_;
  std::vector<double> all_;
};

/// Takes a block through a Scorer, which is Posteriors with a score(), and then through Sums. Those hand over
/// what they hold at the block's end, and whenever they are full().
template <class Scorer, class Sums>
class MixtureWorker {
 public:
  using Shared = Mixture<typename Scorer::Packed>;

  explicit MixtureWorker(const Shared& mixture)
      : mixture_(mixture), chunk_(mixture.routines, mixture.packed) {
    if (mixture.layout.moments != Moments::none) moments_.emplace(mixture);
    if (mixture.sink) results_.emplace(mixture.posteriors, mixture.layout.components);
  }

  static std::unique_ptr<engine::SumKernel> kernel(const Setting& setting, const GmmModel& model,
                                                   MixtureRequest request) {
    const std::size_t sums = MixtureLayout(model, request.moments).size();
    return std::make_unique<WorkerKernel<Shared, MixtureWorker>>(
        Shared(setting.routines, model, std::move(request)), setting.threads, sums);
  }

  static engine::Need need(Covariance form, const Workload& workload) {
    const MixtureLayout layout(form, workload.components, workload.columns, moments_for(form));
    return {"mixture kernel",
            Scorer::Packed::bytes(layout.components, layout.columns) +
                layout.size() * engine::ExactSums::bytes_per_sum,
            Scorer::bytes(layout.components, layout.columns) +
                std::max(Sums::bytes(layout, workload.block_rows), Results::bytes(workload))};
  }

  template <class Total>
  void process(const engine::Block& block, Total& total) {
    const std::size_t step = chunk_rows(mixture_.layout.components, block.columns);
    if (results_) results_->begin(block.rows);
    if (moments_) moments_->begin(block);
    double score = 0;
    for (std::size_t first = 0; first < block.rows; first += step) {
      const engine::Block rows = rows_of(block, first, std::min(step, block.rows - first));
      chunk_.score(rows, bytes_of(block, first + rows.rows, step), mixture_.posteriors > 0);
      score += results_ ? results_->normalise(chunk_, first, rows.rows) : chunk_.normalise(nullptr);
      if (!moments_) continue;
      moments_->add(rows, chunk_);
      if (first + step >= block.rows || moments_->full()) moments_->flush(total);
    }
    total.add(SumLayout::score, score);
    if (results_) mixture_.sink(results_->from(block.first_row));
  }

 private:
  using Results = RowResults<typename Scorer::Value>;

  const Shared& mixture_;
  Scorer chunk_;
  std::optional<Sums> moments_;
  std::optional<Results> results_;
};

}  // namespace mixtide::algorithms::cpu
