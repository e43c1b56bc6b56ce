// The E-step on shortlists, for any form of covariance.
#include "cpu/list_kernel.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <mutex>
#include <numeric>

#include <mixtide/algorithms/portable_math.hpp>
#include <mixtide/engine/wide_loops.hpp>

#include "cpu/block_lists.hpp"

namespace mixtide::algorithms::cpu {
namespace {

MIXTIDE_WIDE_LOOPS void narrow_exponents(std::span<const double> values, float* singles) {
  for (std::size_t i = 0; i < values.size(); ++i) singles[i] = static_cast<float>(std::max(values[i], -60.0));
}

class ListPass {
 public:
  ListPass(const Routines& table, const GmmModel& model, const ShortlistRequest& wanted, Precision arithmetic,
           std::size_t rows)
      : routines(table),
        request(wanted),
        precision(arithmetic),
        block_rows(rows),
        components(model.means.rows),
        layout(MixtureLayout(model)),
        mixture(make_listed_mixture(table, model, {arithmetic, wanted.careful})) {}

  /// Most passes make no list.
  const ListedMixture& anchor() const {
    const std::lock_guard lock(*mutex_);
    if (!anchor_) anchor_ = make_listed_mixture(routines, request.rule.anchor, {});
    return *anchor_;
  }

  /// How many rows of a block are probed. One block is drawn from each of some equal stretches.
  std::size_t probes_in(std::uint64_t block) const {
    const std::uint64_t stretch =
        std::max<std::uint64_t>({1, std::min<std::uint64_t>(request.blocks / 24, 8), request.blocks / 256});
    const std::uint64_t first = block - block % stretch;
    if (block != first + request.probes.below(std::min(stretch, request.blocks - first), first)) return 0;
    return row_step * std::max<std::uint64_t>(16 / request.blocks, 1);
  }

  const Routines& routines;
  ShortlistRequest request;
  Precision precision;
  std::size_t block_rows;
  std::size_t components;
  ShortlistLayout layout;
  std::unique_ptr<ListedMixture> mixture;

 private:
  std::unique_ptr<std::mutex> mutex_ = std::make_unique<std::mutex>();
  mutable std::unique_ptr<ListedMixture> anchor_;
};

class ListWorker {
 public:
  static std::size_t bytes(const Workload& workload) {
    const std::size_t doubles = BlockLists::capacity(workload.components, workload.block_rows) +
                                4 * workload.block_rows + row_step * workload.columns + exp_batch;
    return BlockLists::bytes(workload) + doubles * sizeof(double);
  }

  explicit ListWorker(const ListPass& pass)
      : pass_(pass),
        lists_(pass.components, pass.block_rows),
        rows_(pass.mixture->listed_rows(pass.block_rows)),
        values_(new double[BlockLists::capacity(pass.components, pass.block_rows)]),
        singles_(exp_batch),
        chosen_(pass.block_rows + 1),
        shares_(pass.block_rows + 1) {}

  void process(const engine::Block& block, engine::ExactSums& total) {
    if (!lists_.fetch(pass_.request.notes, block.index)) {
      if (!anchor_) anchor_ = pass_.anchor().all_components(pass_.request.rule.cut);
      lists_.make(block, pass_.request.rule, *anchor_);
      lists_.keep(pass_.request.notes, block.index);
    }
    total.add(pass_.layout.listed, static_cast<double>(lists_.entries().size()));
    if (const std::size_t count = pass_.probes_in(block.index); count > 0) probe(block, count, total);

    rows_->begin(block);
    score(block.rows);
    exponentiate(block.rows);
    total.add(SumLayout::score, weigh(block));
    for (std::size_t k = 0; k < pass_.components; ++k) add_moments(k, total);
    rows_->end(total);
  }

 private:
  static constexpr std::size_t exp_batch = 1024;
  /// Float32 moments leave out posteriors below this share of the row's best.
  static constexpr double single_cut = 1e-5;

  void score(std::size_t rows) {
    best_.assign(rows, -std::numeric_limits<double>::infinity());
    double* best = best_.data();
    for (std::size_t k = 0; k < pass_.components; ++k) {
      const std::span<const std::uint16_t> listed = lists_.rows_listing(k);
      if (listed.empty()) continue;
      double* scores = &values_[lists_.first_entry(k)];
      rows_->score(k, listed, scores);
      for (std::size_t i = 0; i < listed.size(); ++i) best[listed[i]] = std::max(best[listed[i]], scores[i]);
    }
  }

  /// Puts exp(score - best) in place of the scores, and adds them up by row.
  void exponentiate(std::size_t rows) {
    totals_.assign(rows, 0);
    const std::span<const std::uint16_t> entries = lists_.entries();
    const double* best = best_.data();
    double* totals = totals_.data();
    float* singles = singles_.data();
    for (std::size_t first = 0; first < entries.size(); first += exp_batch) {
      const std::size_t count = std::min(exp_batch, entries.size() - first);
      const std::uint16_t* row = &entries[first];
      double* values = &values_[first];
      if (pass_.precision == Precision::float64) {
        for (std::size_t i = 0; i < count; ++i)
          totals[row[i]] += values[i] = portable_exp(values[i] - best[row[i]]);
        continue;
      }
      for (std::size_t i = 0; i < count; ++i) values[i] -= best[row[i]];
      narrow_exponents({values, count}, singles);
      std::fill(singles + count, singles + round_up(count, 16), 0.0F);
      pass_.routines.sparse.exponentiate(singles, round_up(count, 16));
      for (std::size_t i = 0; i < count; ++i) totals[row[i]] += values[i] = singles[i];
    }
  }

  /// Returns the weighted sum of log-likelihoods. In place of each total it puts the row's weight over it.
  double weigh(const engine::Block& block) {
    double sum = 0;
    double product = 1;  // Of the totals of rows of weight 1, so that one logarithm serves many.
    for (std::size_t row = 0; row < block.rows; ++row) {
      const double weight = block.weights != nullptr ? block.weights[row] : 1;
      if (weight == 0) continue;
      if (best_[row] < -1e290) {
        throw Error(
            fmt::format("row {} of the data (counted from 0) is too far from its candidates to have a "
                        "likelihood. Leave it out, or train with a higher --variance-floor.",
                        block.first_row + row));
      }
      sum += weight * (best_[row] + (weight == 1 ? 0 : portable_log(totals_[row])));
      if (weight == 1) product *= totals_[row];
      if (product > 1e200) sum += portable_log(std::exchange(product, 1));
      totals_[row] = weight / totals_[row];
    }
    return sum + portable_log(product);
  }

  void add_moments(std::size_t k, engine::ExactSums& total) {
    const double least = pass_.precision == Precision::float64 ? 0 : single_cut;
    const double* value = &values_[lists_.first_entry(k)];
    const double* factors = totals_.data();
    std::uint32_t* chosen = chosen_.data();
    double* shares = shares_.data();
    std::size_t count = 0;
    for (const std::uint16_t row : lists_.rows_listing(k)) {
      const double share = *value * factors[row];
      const bool matters = *value++ > least;
      chosen[count] = row;
      shares[count] = share;
      count += static_cast<std::size_t>(matters) & static_cast<std::size_t>(share > 0);
    }
    if (count > 0) rows_->add(k, {chosen, count}, {shares, count}, total);
  }

  /// Scores some rows against all components. They lie at equal steps of weight, so each stands for as much.
  void probe(const engine::Block& block, std::size_t count, engine::ExactSums& total) {
    const auto weight_of = [&](std::size_t row) { return block.weights != nullptr ? block.weights[row] : 1; };
    double weight = 0;
    std::size_t last = 0;
    for (std::size_t row = 0; row < block.rows; ++row) {
      weight += weight_of(row);
      if (weight_of(row) > 0) last = row;
    }
    if (weight == 0) return;
    if (!everything_) everything_ = pass_.mixture->all_components(posterior_cut<float>);
    const std::size_t row_bytes = rows_of(block, 0).bytes();
    gathered_.resize(row_step * row_bytes);
    const double offset = pass_.request.probes.stream(0).uniform(block.index);

    double missed = 0;
    std::size_t row = 0;
    double passed = weight_of(0);
    for (std::size_t first = 0; first < count; first += row_step) {
      std::uint16_t probed[row_step];
      for (std::size_t i = 0; i < row_step; ++i) {
        const double place = (static_cast<double>(first + i) + offset) / static_cast<double>(count) * weight;
        while (row < last && passed <= place) passed += weight_of(++row);
        probed[i] = static_cast<std::uint16_t>(row);
        std::ranges::copy(bytes_of(block, row, 1), &gathered_[i * row_bytes]);
      }
      const engine::Block rows{block.index,   block.first_row, row_step,
                               block.columns, block.type,      gathered_.data()};
      for (const Posterior& one : everything_->posteriors(rows, {})) {
        if (!std::ranges::binary_search(lists_.rows_listing(one.component), probed[one.row]))
          missed += one.share;
      }
    }
    total.add(pass_.layout.probed, weight);
    total.add(pass_.layout.missed, missed / static_cast<double>(count) * weight);
  }

  const ListPass& pass_;
  BlockLists lists_;
  std::unique_ptr<ListedRows> rows_;
  std::unique_ptr<AllComponents> anchor_;      ///< Null until needed.
  std::unique_ptr<AllComponents> everything_;  ///< Likewise, for the present model.
  std::vector<std::byte> gathered_;

  std::unique_ptr<double[]> values_;  ///< By entry.
  Aligned<float> singles_;
  std::vector<double> best_;  ///< By row, like the next.
  std::vector<double> totals_;
  std::vector<std::uint32_t> chosen_;  ///< Of one component, like the next.
  std::vector<double> shares_;
};

class ListKernel : public WorkerKernel<ListPass, ListWorker> {
 public:
  using WorkerKernel::WorkerKernel;
  /// Lists stay with the rank that made them.
  bool keeps_blocks() const override { return true; }
};

}  // namespace

std::unique_ptr<engine::SumKernel> make_list_kernel(const Setting& setting, const GmmModel& model,
                                                    const ShortlistRequest& request, Precision precision,
                                                    std::size_t block_rows) {
  ListPass pass(setting.routines, model, request, precision, block_rows);
  const std::size_t sums = pass.layout.size;
  return std::make_unique<ListKernel>(std::move(pass), setting.threads, sums);
}

engine::Need list_need(const Workload& workload) {
  const Covariance form = workload.covariance;
  const ListedBytes model = listed_bytes(form, workload);
  const ListedBytes anchor = listed_bytes(form == Covariance::tied ? form : Covariance::diagonal, workload);
  const ShortlistLayout layout(MixtureLayout(form, workload.components, workload.columns, moments_for(form)));
  const std::size_t diagonal_form =
      form == Covariance::spherical ? workload.components * (2 * workload.columns + 1) * sizeof(double) : 0;
  return {"shortlist kernel",
          model.shared + anchor.shared + diagonal_form + layout.size * engine::ExactSums::bytes_per_sum,
          model.all_components + model.listed_rows + anchor.all_components + ListWorker::bytes(workload)};
}

}  // namespace mixtide::algorithms::cpu
