// The E-step of a tied mixture, which is a diagonal one on whitened rows. See MixtureLayout for its sums.
#include <algorithm>
#include <memory>

#include <mixtide/algorithms/covariance.hpp>

#include "cpu/chunk_posteriors.hpp"
#include "cpu/full_posteriors.hpp"
#include "cpu/mixture_worker.hpp"
#include "src/matrices.hpp"

namespace mixtide::algorithms::cpu {
namespace {

/// For a chunk in padded rows.
std::size_t buffer_size(std::size_t components, std::size_t columns) {
  return padded_size<double>(chunk_rows(components, columns), columns);
}

/// Centres and whitens rows, in float64.
class Whitener {
 public:
  Whitener(const MatrixTable& table, const GmmModel& model)
      : table_(table),
        centre_(frame_of_mixture(model).centre),
        ones_(centre_.size(), 1),
        transposed_(padded_size<double>(centre_.size(), centre_.size())) {
    Whitening whitening = whitening_of(model, 0);
    transpose_into(whitening.matrix, transposed_.data());
    variances_ = std::move(whitening.variances);
  }

  /// Both results take padded_size(), but only `centred` is left in padded rows.
  void apply(const engine::Block& rows, double* centred, double* whitened) const {
    table_.twice.deviations(rows, {rows.rows}, centre_.data(), ones_.data(), centred);
    table_.transform(centred, rows.rows, rows.columns, transposed_.data(), whitened);
    for (std::size_t row = 1; row < rows.rows; ++row) {
      std::copy_n(whitened + row * pitch_for<double>(rows.columns), rows.columns,
                  whitened + row * rows.columns);
    }
  }

  /// The mixture of the whitened rows. Its means go the rows' way, so a row that equals one still does.
  GmmModel diagonal(const GmmModel& model, double* centred_means) const {
    const std::size_t columns = centre_.size();
    const Aligned<double> means(padded_size<double>(model.means.rows, columns));
    apply(as_block(model.means), centred_means, means.data());
    GmmModel result{model.weights, Matrix(model.means.rows, columns), Matrix(model.means.rows, columns)};
    std::copy_n(means.data(), result.means.values.size(), result.means.values.begin());
    for (std::size_t k = 0; k < model.means.rows; ++k) set_row(result.covariances, k, variances_);
    return result;
  }

 private:
  const MatrixTable& table_;
  std::vector<double> centre_;
  std::vector<double> ones_;
  std::vector<double> variances_;
  Aligned<double> transposed_;
};

template <class T>
struct PackedTied {
  PackedTied(const Routines& routines, const GmmModel& model, std::span<const std::uint32_t> /*careful*/,
             bool /*with_moments*/)
      : table(matrix_table_for(routines)),
        whitener(table, model),
        means(padded_size<double>(model.means.rows, model.means.columns)),
        diagonal(std::make_unique<GmmModel>(whitener.diagonal(model, means.data()))),
        packed(routines, *diagonal, {}, false) {}

  static std::size_t bytes(std::size_t components, std::size_t columns) {
    return PackedMixture<T>::bytes(components, columns) + whitening_bytes(columns) +
           (4 * padded_size<double>(components, columns) + padded_size<double>(columns, columns)) *
               sizeof(double);
  }

  const MatrixTable& table;
  Whitener whitener;
  Aligned<double> means;  ///< Centred, in padded rows, by component.
  std::unique_ptr<GmmModel> diagonal;
  PackedMixture<T> packed;
};

template <class T>
class TiedPosteriors : public ChunkPosteriors<T> {
 public:
  using Packed = PackedTied<T>;

  static std::size_t bytes(std::size_t components, std::size_t columns) {
    return ChunkPosteriors<T>::bytes(components, columns) +
           2 * buffer_size(components, columns) * sizeof(double);
  }

  TiedPosteriors(const Routines& routines, const Packed& mixture)
      : ChunkPosteriors<T>(routines, mixture.packed),
        whitener_(mixture.whitener),
        centred_(buffer_size(mixture.diagonal->means.rows, mixture.diagonal->means.columns)),
        whitened_(buffer_size(mixture.diagonal->means.rows, mixture.diagonal->means.columns)) {}

  void score(engine::Block rows, std::span<const std::byte> upcoming, bool all_exact) {
    whitener_.apply(rows, centred_.data(), whitened_.data());
    rows.type = engine::ElementType::float64;
    rows.data = whitened_.data();
    ChunkPosteriors<T>::score(rows, upcoming, all_exact);
  }

  const double* centred() const { return centred_.data(); }

 private:
  const Whitener& whitener_;
  Aligned<double> centred_;
  Aligned<double> whitened_;
};

/// One block's counts, first moments and pooled triangle, all in float64.
template <class T>
class PooledSums {
 public:
  static std::size_t bytes(const SumLayout& layout, std::size_t /*block_rows*/) {
    const std::size_t rows = chunk_rows(layout.components, layout.columns);
    return padded_size<double>(layout.components + layout.columns + rows + 16, layout.columns) *
               sizeof(double) +
           layout.components * (rows * (sizeof(double) + 1) + 16);
  }

  explicit PooledSums(const Mixture<PackedTied<T>>& mixture)
      : packed_(mixture.packed),
        layout_(mixture.layout),
        pitch_(pitch_for<double>(layout_.columns)),
        slots_(layout_.components),
        starts_(layout_.components + 1),
        rows_(layout_.components * chunk_rows(layout_.components, layout_.columns)),
        shares_(rows_.size()),
        counts_(layout_.components),
        firsts_(layout_.components * pitch_),
        residuals_(buffer_size(layout_.components, layout_.columns)),
        pooled_(padded_size<double>(layout_.columns, layout_.columns)) {
    for (std::uint32_t slot = 0; slot < slots_.size(); ++slot) slots_[packed_.packed.component[slot]] = slot;
  }

  void begin(const engine::Block& /*block*/) {}
  bool full() const { return false; }

  void add(const engine::Block& rows, TiedPosteriors<T>& chunk) {
    std::uint8_t* chosen = rows_.data();
    double* shares = shares_.data();
    const double* weights = rows.weights;
    std::uint32_t listed = 0;
    for (std::size_t k = 0; k < layout_.components; ++k) {
      double count = 0;
      chunk.for_each(slots_[k], [&](std::size_t row, T posterior) {
        const double share = posterior * (weights != nullptr ? weights[row] : 1.0);
        chosen[listed] = static_cast<std::uint8_t>(row);
        shares[listed] = share;
        listed += share > 0 ? 1 : 0;
        count += share;
      });
      counts_[k] += count;
      starts_[k + 1] = listed;
    }
    std::fill_n(residuals_.data(), rows.rows * pitch_, 0.0);
    packed_.table.add_residuals(chunk.centred(), rows.columns,
                                {layout_.components, starts_.data(), chosen, shares}, packed_.means.data(),
                                firsts_.data(), residuals_.data());
    constexpr std::size_t batch = 32;  // Rows that stay in the first-level cache.
    for (std::size_t row = 0; row < rows.rows; row += batch) {
      packed_.table.twice.add_products(&residuals_[row * pitch_], chunk.centred() + row * pitch_,
                                       std::min(batch, rows.rows - row), rows.columns, pooled_.data());
    }
  }

  void flush(engine::ExactSums& total) {
    const std::size_t columns = layout_.columns;
    for (std::size_t k = 0; k < layout_.components; ++k) {
      if (counts_[k] == 0) continue;
      total.add(layout_.count(k), std::exchange(counts_[k], 0));
      total.add(layout_.first(k, 0), {&firsts_[k * pitch_], columns});
      std::fill_n(&firsts_[k * pitch_], pitch_, 0.0);
    }
    for (std::size_t d = 0; d < columns; ++d) total.add(layout_.pooled(d, 0), {&pooled_[d * pitch_], d + 1});
    std::fill_n(pooled_.data(), padded_size<double>(columns, columns), 0.0);
  }

 private:
  const PackedTied<T>& packed_;
  MixtureLayout layout_;
  std::size_t pitch_;
  std::vector<std::uint32_t> slots_;  ///< By component.

  // One chunk's Shares.
  std::vector<std::uint32_t> starts_;
  std::vector<std::uint8_t> rows_;
  std::vector<double> shares_;

  std::vector<double> counts_;
  Aligned<double> firsts_;
  Aligned<double> residuals_;
  Aligned<double> pooled_;
};

template <class T>
using TiedWorker = MixtureWorker<TiedPosteriors<T>, PooledSums<T>>;

}  // namespace

std::unique_ptr<engine::SumKernel> make_tied_kernel(const Setting& setting, const GmmModel& model,
                                                    MixtureRequest request) {
  const auto make =
      request.precision == Precision::float32 ? TiedWorker<float>::kernel : TiedWorker<double>::kernel;
  return make(setting, model, std::move(request));
}

engine::Need tied_need(const Workload& workload) {
  const auto need =
      workload.precision == Precision::float32 ? TiedWorker<float>::need : TiedWorker<double>::need;
  return need(Covariance::tied, workload);
}

}  // namespace mixtide::algorithms::cpu
