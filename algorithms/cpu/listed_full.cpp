// Mixtures with full covariances on shortlists.
#include <algorithm>
#include <cmath>
#include <numeric>

#include <mixtide/algorithms/covariance.hpp>

#include "cpu/full_posteriors.hpp"
#include "cpu/listed_mixture.hpp"
#include "cpu/outer_products.hpp"

namespace mixtide::algorithms::cpu {
namespace {

struct ListedTriangles : ListedMixture {
  ListedTriangles(const Routines& table, const GmmModel& model, const ListedOptions& options)
      : routines(table),
        lists(list_routines_for(table)),
        packed(table, model, options.careful, true),
        columns(model.means.columns),
        peaks(packed.peaks),
        exact(peaks.size(), 1),
        weights(peaks.size() * list_triangle_size(columns)) {
    for (std::size_t k = 0; k < peaks.size(); ++k) {
      if (model.weights[k] == 0) peaks[k] = log_peak(least_listed_weight, packed.variances.row(k));
    }
    for (std::size_t slot = 0; options.precision == Precision::float32 && slot < packed.plain_slots; ++slot) {
      const std::size_t k = packed.component[slot];
      const float* next = &packed.weights[slot * triangle_weights(columns)];
      for_each_triangle_weight(columns, [&](std::size_t d, std::size_t e) {
        weights_of(k)[list_triangle_place(columns, d, e)] = *next++;
      });
      exact[k] = 0;
    }
  }

  float* weights_of(std::size_t k) const { return &weights[k * list_triangle_size(columns)]; }

  std::unique_ptr<AllComponents> all_components(float cut) const override {
    return std::make_unique<AllComponentsBy<FullPosteriors<float>>>(routines, packed, columns, cut);
  }
  std::unique_ptr<ListedRows> listed_rows(std::size_t rows) const override;

  const Routines& routines;
  const ListRoutines& lists;
  PackedTriangles<float> packed;
  std::size_t columns;
  std::vector<double> peaks;
  std::vector<std::uint8_t> exact;  ///< Whether a component works in float64, on the rows as stored.
  Aligned<float> weights;
};

class FullListedRows : public ListedRows {
 public:
  static std::size_t bytes(const Workload& workload) {
    const std::size_t columns = workload.columns;
    return (workload.block_rows + list_tile) * (list_pitch(columns) + 1) * sizeof(float) +
           workload.components + OuterProducts<float>::bytes(columns) +
           OuterProducts<double>::bytes(columns) +
           (2 * padded_size<double>(batch, columns) + (columns + 3) * (columns + 3) / 2) * sizeof(double);
  }

  FullListedRows(const ListedTriangles& mixture, std::size_t rows)
      : mixture_(mixture),
        packed_(mixture.packed),
        layout_{mixture.peaks.size(), mixture.columns, Moments::cross},
        framed_(rows * list_pitch(mixture.columns)),
        squares_(rows + list_tile),
        deviations_(padded_size<double>(batch, mixture.columns)),
        whitened_(padded_size<double>(batch, mixture.columns)),
        zeros_(mixture.columns),
        fast_(packed_.table, packed_.frame.scale),
        careful_(packed_.table, packed_.ones),
        terms_(layout_.stride()) {}

  void begin(const engine::Block& block) override {
    block_ = block;
    exact_ = mixture_.exact;
    mixture_.lists.frame(block, packed_.frame, {framed_.data(), block.columns});
  }

  void score(std::size_t k, std::span<const std::uint16_t> rows, double* scores) override {
    if (exact_[k] == 0) {
      mixture_.lists.triangle_squares({framed_.data(), block_.columns}, rows, mixture_.weights_of(k),
                                      squares_.data());
      if (scores_from({squares_.data(), rows.size()}, mixture_.peaks[k], block_.columns, scores)) return;
      exact_[k] = 1;
    }
    for (std::size_t first = 0; first < rows.size(); first += batch)
      score_exactly(k, rows.subspan(first, std::min(batch, rows.size() - first)), scores + first);
  }

  void add(std::size_t k, std::span<const std::uint32_t> rows, std::span<double> shares,
           engine::ExactSums& total) override {
    terms_[0] = std::accumulate(shares.begin(), shares.end(), 0.0);
    // Shares count in units of the largest, and the least must not underflow in float32.
    const auto [least, unit] = std::ranges::minmax(shares);
    for (double& share : shares) share = std::sqrt(share / unit);
    const ChosenRows chosen{rows.size(), rows.data(), shares.data()};
    if (exact_[k] != 0 || packed_.exact_moments[k] || least <= 1e-20 * unit) {
      careful_.take(block_, chosen, packed_.model.means.row(k).data(), unit, &terms_[1]);
    } else {
      fast_.take(block_, chosen, packed_.model.means.row(k).data(), unit, &terms_[1]);
    }
    total.add(layout_.count(k), terms_);
  }

 private:
  static constexpr std::size_t batch = 5 * matrix_tile;  ///< Rows that stay in the first-level cache.

  void score_exactly(std::size_t k, std::span<const std::uint16_t> rows, double* scores) {
    std::uint32_t chosen[batch];
    std::ranges::copy(rows, chosen);
    const std::size_t columns = block_.columns;
    packed_.table.twice.deviations(block_, {rows.size(), chosen}, packed_.model.means.row(k).data(),
                                   packed_.ones.data(), deviations_.data());
    packed_.table.transform(deviations_.data(), rows.size(), columns, packed_.transposed_of(k),
                            whitened_.data());
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const engine::Block row{
          .rows = 1, .columns = columns, .data = &whitened_[i * pitch_for<double>(columns)]};
      scores[i] =
          score_from(mixture_.routines.exact.mahalanobis(row, zeros_.data(), packed_.variances.row(k).data()),
                     mixture_.peaks[k]);
    }
  }

  const ListedTriangles& mixture_;
  const PackedTriangles<float>& packed_;
  SumLayout layout_;
  engine::Block block_;
  std::vector<std::uint8_t> exact_;  ///< Also for the components that have a far row in this block.
  Aligned<float> framed_;
  Aligned<float> squares_;
  Aligned<double> deviations_;
  Aligned<double> whitened_;
  std::vector<double> zeros_;
  OuterProducts<float> fast_;
  OuterProducts<double> careful_;
  std::vector<double> terms_;
};

std::unique_ptr<ListedRows> ListedTriangles::listed_rows(std::size_t rows) const {
  return std::make_unique<FullListedRows>(*this, rows);
}

}  // namespace

std::unique_ptr<ListedMixture> make_listed_full(const Routines& routines, const GmmModel& model,
                                                const ListedOptions& options) {
  return std::make_unique<ListedTriangles>(routines, model, options);
}

ListedBytes listed_full_bytes(const Workload& workload) {
  const std::size_t components = workload.components;
  const std::size_t columns = workload.columns;
  return {PackedTriangles<float>::bytes(components, columns) +
              components * (list_triangle_size(columns) * sizeof(float) + sizeof(double) + 1),
          AllComponentsBy<FullPosteriors<float>>::bytes(components, columns),
          FullListedRows::bytes(workload)};
}

}  // namespace mixtide::algorithms::cpu
