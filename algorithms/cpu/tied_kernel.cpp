// The E-step of a tied mixture. See MixtureLayout for its sums.
#include <algorithm>
#include <memory>

#include "cpu/mixture_worker.hpp"
#include "cpu/tied_posteriors.hpp"

namespace mixtide::algorithms::cpu {
namespace {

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
