#include <mixtide/algorithms/few_rows.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <numeric>

#include <mixtide/algorithms/covariance.hpp>
#include <mixtide/algorithms/mixture_sums.hpp>
#include <mixtide/algorithms/portable_math.hpp>
#include <mixtide/engine/wide_loops.hpp>

#include "cpu/buffers.hpp"
#include "src/lloyd.hpp"
#include "src/matrices.hpp"

namespace mixtide::algorithms {
namespace {

static_assert(few_rows <= cpu::max_chunk_rows);

/// Some rows of the block, each with a share.
class RowList {
 public:
  RowList() = default;
  /// Those that have weight.
  explicit RowList(const engine::Block& block) {
    for (std::uint32_t row = 0; row < block.rows; ++row)
      add(row, block.weights != nullptr ? block.weights[row] : 1);
  }

  void add(std::uint32_t row, double share) {
    if (share == 0) return;
    rows_[size_] = row;
    shares_[size_++] = share;
  }

  std::size_t size() const { return size_; }
  std::size_t stride() const { return cpu::round_up(size_, cpu::row_step); }
  std::span<const std::uint32_t> rows() const { return {rows_.data(), size_}; }
  std::span<const double> shares() const { return {shares_.data(), size_}; }

 private:
  std::size_t size_ = 0;
  std::array<std::uint32_t, few_rows> rows_;
  std::array<double, few_rows> shares_;
};

/// log_peak(), whose one chain of products would take as long as the rows do.
MIXTIDE_WIDE_LOOPS double wide_log_peak(double weight, std::span<const double> variances) {
  constexpr std::size_t factors = 8;
  constexpr double log_two_pi = 1.8378770664093456;
  const std::size_t count = variances.size() / factors;
  if (count < 16) return log_peak(weight, variances);
  std::vector<double> products(variances.begin() + static_cast<std::ptrdiff_t>((factors - 1) * count),
                               variances.end());
  std::vector<double> least(products);  // Of each on its way, on which it could underflow.
  for (std::size_t part = 0; part + 1 < factors; ++part) {
    for (std::size_t i = 0; i < count; ++i) {
      const double product = products[i] * variances[part * count + i];
      products[i] = product;
      least[i] = product < least[i] ? product : least[i];
    }
  }
  for (std::size_t i = 0; i < count; ++i) {
    if (!(least[i] > 1e-300 && products[i] < 1e300)) return log_peak(weight, variances);
  }
  return log_peak(weight, products) - 0.5 * log_two_pi * static_cast<double>((factors - 1) * count);
}

/// k-means or, given a mixture, the E-step.
class FewRowKernel : public engine::SumKernel {
 public:
  FewRowKernel(const cpu::Routines& routines, const Matrix& means, const GmmModel* mixture, Moments moments,
               RowSink sink)
      : routines_(routines),
        means_(means),
        mixture_(mixture),
        layout_{means.rows, means.columns, moments},
        sink_(std::move(sink)),
        terms_(layout_.size()) {}

  void process(std::size_t /*worker*/, std::span<const engine::Block> batch) override {
    const engine::Block& block = batch.front();
    const RowList list(block);
    const cpu::Aligned<double> table(layout_.components * list.stride());
    if (mixture_ != nullptr) {
      weigh(block, list, table.data());
    } else {
      assign(block, list, table.data());
    }
    for (std::size_t i = 0; i < list.size(); ++i)
      terms_[SumLayout::score] += list.shares()[i] * scores_[list.rows()[i]];
    for (std::size_t k = 0; layout_.moments != Moments::none && k < layout_.components; ++k)
      add_component(block, list, k, &table[k * list.stride()]);
    if (sink_) sink_({block.first_row, {labels_.data(), block.rows}, {scores_.data(), block.rows}});
  }

  engine::ExactSums reduce(engine::Communicator& ranks) override {
    engine::ExactSums sums = engine::ExactSums::of_terms(std::move(terms_));
    sums.allreduce(ranks);
    return sums;
  }

 private:
  /// Like weigh(), it leaves the posteriors in `table`.
  void assign(const engine::Block& block, const RowList& list, double* table) {
    const std::size_t stride = list.stride();
    routines_.direct.squares(block, list.rows(), means_, nullptr, table, stride);
    for (std::size_t i = 0; i < list.size(); ++i) {
      std::size_t best = 0;
      for (std::size_t k = 1; k < layout_.components; ++k)
        best = table[k * stride + i] < table[best * stride + i] ? k : best;
      labels_[list.rows()[i]] = static_cast<std::int32_t>(best);
      scores_[list.rows()[i]] = table[best * stride + i];
      for (std::size_t k = 0; k < layout_.components; ++k) table[k * stride + i] = k == best ? 1 : 0;
    }
  }

  void weigh(const engine::Block& block, const RowList& list, double* table) {
    constexpr double cut = -45;  // Float64 would lose such a posterior beside the row's best.
    const std::size_t stride = list.stride();
    const auto scales = hwy::AllocateAligned<double>(means_.values.size());
    if (!scales) throw std::bad_alloc();
    routines_.direct.reciprocals(mixture_->covariances.values, scales.get());
    routines_.direct.squares(block, list.rows(), means_, scales.get(), table, stride);

    alignas(64) std::array<double, few_rows> best{};
    alignas(64) std::array<double, few_rows> totals;
    std::fill_n(best.begin(), list.size(), -std::numeric_limits<double>::infinity());

    for (std::size_t k = 0; k < layout_.components; ++k) {
      double* scores = table + k * stride;
      const double peak = wide_log_peak(mixture_->weights[k], mixture_->covariances.row(k));
      for (std::size_t i = 0; i < list.size(); ++i) {
        scores[i] = peak - 0.5 * scores[i];
        if (sink_ && scores[i] > best[i]) labels_[list.rows()[i]] = static_cast<std::int32_t>(k);
        best[i] = std::max(best[i], scores[i]);
      }
      std::fill(scores + list.size(), scores + stride, 0.0);
    }
    for (std::size_t i = 0; i < list.size(); ++i) {
      if (best[i] > -1e290) continue;
      throw Error(
          fmt::format("row {} of the data (counted from 0) is too far from every component to have a "
                      "likelihood. Leave it out, or train with a higher --variance-floor.",
                      list.rows()[i]));
    }
    routines_.dense.normalise(table, stride, layout_.components, stride, best.data(), cut, totals.data());
    for (std::size_t i = 0; i < list.size(); ++i)
      scores_[list.rows()[i]] = best[i] + (totals[i] == 1 ? 0 : portable_log(totals[i]));
  }

  void add_component(const engine::Block& block, const RowList& list, std::size_t k,
                     const double* posteriors) {
    RowList members;
    for (std::size_t i = 0; i < list.size(); ++i)
      members.add(list.rows()[i], list.shares()[i] * posteriors[i]);
    const std::span<const double> shares = members.shares();
    terms_[layout_.count(k)] = std::accumulate(shares.begin(), shares.end(), 0.0);
    if (layout_.moments == Moments::count) return;
    routines_.direct.moments(block, members.rows(), shares.data(), means_.row(k), layout_.moments,
                             &terms_[layout_.first(k, 0)]);
  }

  const cpu::Routines& routines_;
  const Matrix& means_;
  const GmmModel* mixture_;
  SumLayout layout_;
  RowSink sink_;
  std::vector<double> terms_;
  std::array<std::int32_t, few_rows> labels_{};
  std::array<double, few_rows> scores_{};
};

class FewRowKernels : public Kernels {
 public:
  FewRowKernels(Kernels& others, bool scores) : others_(others), scores_(scores) {}

  std::unique_ptr<ColumnKernel> column_sums(std::span<const double> origin) override {
    return others_.column_sums(origin);
  }
  std::unique_ptr<engine::SumKernel> cluster_sums(const Matrix& centres, Moments moments) override {
    return std::make_unique<FewRowKernel>(routines_, centres, nullptr, moments, nullptr);
  }
  std::unique_ptr<engine::SumKernel> nearest(const Matrix& centres, RowSink sink) override {
    return std::make_unique<FewRowKernel>(routines_, centres, nullptr, Moments::none, std::move(sink));
  }
  std::unique_ptr<engine::SumKernel> mixture_sums(const GmmModel& model, Moments moments,
                                                  std::span<const std::uint32_t> careful) override {
    if (has_matrices(model.covariance) || (moments == Moments::none && !scores_))
      return others_.mixture_sums(model, moments, careful);
    return mixture(model, moments, nullptr);
  }
  std::unique_ptr<engine::SumKernel> mixture_scores(const GmmModel& model, std::size_t posteriors,
                                                    RowSink sink) override {
    if (has_matrices(model.covariance) || posteriors > 0 || !scores_)
      return others_.mixture_scores(model, posteriors, std::move(sink));
    return mixture(model, Moments::none, std::move(sink));
  }

 private:
  std::unique_ptr<engine::SumKernel> mixture(const GmmModel& model, Moments moments, RowSink sink) const {
    const auto diagonal = [&](const GmmModel& form) {
      return std::make_unique<FewRowKernel>(routines_, form.means, &form, moments, std::move(sink));
    };
    if (model.covariance == Covariance::spherical) return spherical_kernel(model, diagonal);
    return diagonal(model);
  }

  Kernels& others_;
  bool scores_;
  const cpu::Routines& routines_ = cpu::default_routines();
};

/// One look at the rows serves all candidates for a centre.
Matrix seed_few_rows(const engine::Block& block, std::size_t count, engine::Random random) {
  const cpu::DirectRoutines& direct = cpu::default_routines().direct;
  const RowList list(block);
  const std::size_t tries = 2 + std::bit_width(count / 3);                          // About 2 + log(count).
  std::vector<double> costs(list.size(), std::numeric_limits<double>::infinity());  // Weight times d^2.
  std::vector<double> totals(list.size());
  std::partial_sum(list.shares().begin(), list.shares().end(), totals.begin());
  std::vector<double> table(tries * list.stride());
  Matrix centres;
  centres.values.reserve(count * block.columns);

  for (std::uint64_t draw = 0; centres.rows < count;) {
    Matrix candidates(centres.rows == 0 ? 1 : tries, block.columns);
    for (std::size_t c = 0; c < candidates.rows; ++c) {
      const auto found = std::ranges::upper_bound(totals, random.uniform(draw++) * totals.back());
      const std::size_t row = list.rows()[std::min<std::size_t>(found - totals.begin(), list.size() - 1)];
      block.visit([&](const auto* values) {
        std::copy_n(values + row * block.columns, block.columns, candidates.row(c).begin());
      });
    }
    direct.squares(block, list.rows(), candidates, nullptr, table.data(), list.stride());
    std::size_t best = 0;
    double least = std::numeric_limits<double>::infinity();
    for (std::size_t c = 0; c < candidates.rows; ++c) {
      double* left = &table[c * list.stride()];
      for (std::size_t i = 0; i < list.size(); ++i) left[i] = std::min(costs[i], list.shares()[i] * left[i]);
      const double total = std::accumulate(left, left + list.size(), 0.0);
      if (total < least) best = c;
      least = std::min(least, total);
    }
    append_row(centres, candidates.row(best));
    std::copy_n(&table[best * list.stride()], list.size(), costs.begin());
    std::partial_sum(costs.begin(), costs.end(), totals.begin());
  }
  return centres;
}

}  // namespace

std::unique_ptr<Kernels> make_few_row_kernels(Kernels& others) {
  return std::make_unique<FewRowKernels>(others, true);
}

std::unique_ptr<Kernels> make_few_row_training_kernels(Kernels& others) {
  return std::make_unique<FewRowKernels>(others, false);
}

std::uint64_t few_row_bytes(std::size_t components, std::size_t columns) {
  // Sums and scales, a spherical mixture's diagonal form, and the candidates for a centre.
  return (components + 2) * (5 * columns + few_rows) * sizeof(double);
}

Matrix few_row_centres(const Workspace& work, const GmmOptions& options, const ColumnSummary& columns,
                       std::size_t restart) {
  const engine::Random random = engine::Random(options.seed).stream(restart);
  const double variance = std::accumulate(columns.variance.begin(), columns.variance.end(), 0.0);
  // Drawing a new centre would briefly hold more than the rest of a fit does.
  const Starved starved = options.starved == Starved::reseed ? Starved::farthest : options.starved;
  // Moves this small are rounding: no row has changed its cluster.
  Lloyd lloyd({options.kmeans_iterations, KMeansOptions().tolerance, starved, 1e-20 * variance},
              random.stream(1));
  engine::for_each_block(work.context, work.data, {"seed"}, [&](std::size_t, const engine::Block& block) {
    lloyd.begin(seed_few_rows(block, options.components, random.stream(0)));
  });
  FewRowKernels kernels(work.kernels, true);
  while (!lloyd.over()) lloyd.iterate({work.context, work.data, kernels});
  return lloyd.take_centres();
}

}  // namespace mixtide::algorithms
