// Diagonal and tied mixtures on shortlists.
#include "cpu/listed_mixture.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <mixtide/algorithms/covariance.hpp>
#include <mixtide/engine/wide_loops.hpp>

#include "cpu/tied_posteriors.hpp"

namespace mixtide::algorithms::cpu {
namespace {

/// A diagonal mixture, laid out for ListRoutines.
struct ListedWeights {
  static std::size_t bytes(std::size_t components, std::size_t columns) {
    return components * (3 * list_pitch(columns) * sizeof(float) + sizeof(double) + 1);
  }

  ListedWeights(const Routines& table, const PackedMixture<float>& packed, Precision precision)
      : routines(table),
        lists(list_routines_for(table)),
        model(packed.model),
        frame(packed.frame),
        pitch(list_pitch(model.means.columns)),
        peaks(packed.peaks),
        exact(peaks.size(), precision == Precision::float64 ? 1 : 0),
        weights(2 * pitch * peaks.size()),
        means(pitch * peaks.size()) {
    for (const std::uint32_t slot : packed.exact_slots) exact[packed.component[slot]] = 1;
    for (std::size_t k = 0; k < peaks.size(); ++k) {
      if (model.weights[k] == 0) peaks[k] = log_peak(least_listed_weight, model.covariances.row(k));
      if (exact[k] != 0) continue;
      for (std::size_t d = 0; d < model.means.columns; ++d) {
        const double mean = (model.means(k, d) - frame.centre[d]) * frame.scale[d];
        const auto p = static_cast<float>(1 / (std::sqrt(2 * model.covariances(k, d)) * frame.scale[d]));
        weights[2 * k * pitch + d] = p;
        weights[(2 * k + 1) * pitch + d] = static_cast<float>(-p * mean);
        means[k * pitch + d] = static_cast<float>(mean);
      }
    }
  }

  const Routines& routines;
  const ListRoutines& lists;
  const GmmModel& model;
  const Frame& frame;
  std::size_t pitch;
  std::vector<double> peaks;
  std::vector<std::uint8_t> exact;  ///< Whether a component works in float64, on the rows as stored.
  Aligned<float> weights;
  Aligned<float> means;
};

/// Adds first and second moments that are in the frame's `units`, and in `unit` of weight.
MIXTIDE_WIDE_LOOPS void add_unframed(const float* first, const float* second, std::span<const double> units,
                                     double unit, double* __restrict terms) {
  for (std::size_t d = 0; d < units.size(); ++d) terms[d] += first[d] * units[d] * unit;
  for (std::size_t d = 0; d < units.size(); ++d)
    terms[units.size() + d] += second[d] * units[d] * units[d] * unit;
}

class DiagonalListedRows : public ListedRows {
 public:
  static std::size_t bytes(const Workload& workload) {
    const std::size_t pitch = list_pitch(workload.columns);
    return (workload.block_rows + 16) * (pitch + 1) * sizeof(float) +
           (3 * workload.columns + 1) * sizeof(double) + workload.components;
  }

  DiagonalListedRows(const ListedWeights& mixture, std::size_t rows)
      : mixture_(mixture),
        layout_{mixture.peaks.size(), mixture.model.means.columns, Moments::second},
        framed_(rows * mixture.pitch),
        singles_(rows + list_tile),
        sums_(2 * mixture.pitch),
        terms_(layout_.stride()) {
    for (const double scale : mixture.frame.scale) units_.push_back(1 / scale);
  }

  void begin(const engine::Block& block) override {
    block_ = block;
    exact_ = mixture_.exact;
    mixture_.lists.frame(block, mixture_.frame, framed());
  }

  void score(std::size_t k, std::span<const std::uint16_t> rows, double* scores) override {
    const double peak = mixture_.peaks[k];
    fetch_ahead(mixture_.weights, k, 2 * mixture_.pitch);
    if (exact_[k] == 0) {
      mixture_.lists.squares(framed(), rows, &mixture_.weights[2 * k * mixture_.pitch], singles_.data());
      if (scores_from({singles_.data(), rows.size()}, peak, layout_.columns, scores)) return;
      exact_[k] = 1;
    }
    const double* mean = mixture_.model.means.row(k).data();
    const double* variance = mixture_.model.covariances.row(k).data();
    for (const std::size_t row : rows)
      *scores++ = score_from(mixture_.routines.exact.mahalanobis(rows_of(block_, row), mean, variance), peak);
  }

  void add(std::size_t k, std::span<const std::uint32_t> rows, std::span<double> shares,
           engine::ExactSums& total) override {
    fetch_ahead(mixture_.means, k, mixture_.pitch);
    total.prefetch(layout_.count(k + 1), layout_.stride());
    double* terms = terms_.data();
    std::fill_n(terms, layout_.stride(), 0.0);
    terms[0] = std::accumulate(shares.begin(), shares.end(), 0.0);
    // Shares count in units of the largest, and the least must not underflow in float32.
    const bool weighted = block_.weights != nullptr;
    const double unit = weighted ? std::ranges::max(shares) : 1;
    if (exact_[k] != 0 || (weighted && std::ranges::min(shares) <= 1e-20 * unit)) {
      mixture_.routines.direct.moments(block_, rows, shares.data(), mixture_.model.means.row(k),
                                       Moments::second, terms + 1);
    } else {
      for (std::size_t i = 0; weighted && i < shares.size(); ++i) shares[i] /= unit;
      for (std::size_t i = 0; i < shares.size(); ++i) singles_[i] = static_cast<float>(shares[i]);
      add_framed(k, rows, unit);
    }
    total.add(layout_.count(k), terms_);
  }

 private:
  FramedRows framed() const { return {framed_.data(), layout_.columns}; }

  /// Components come in their order, and their values are no longer in the core's cache.
  void fetch_ahead(const Aligned<float>& values, std::size_t k, std::size_t each) const {
    const float* later = &values[std::min(k + 3, layout_.components - 1) * each];
    for (std::size_t i = 0; i < std::min<std::size_t>(each, 256); i += 16) __builtin_prefetch(later + i);
  }

  void add_framed(std::size_t k, std::span<const std::uint32_t> rows, double unit) {
    constexpr std::size_t batch = 256;  // Terms in one float32 sum.
    for (std::size_t first = 0; first < rows.size(); first += batch) {
      mixture_.lists.moments(framed(), rows.subspan(first, std::min(batch, rows.size() - first)),
                             &singles_[first], &mixture_.means[k * mixture_.pitch], sums_.data());
      add_unframed(sums_.data(), &sums_[mixture_.pitch], units_, unit, &terms_[1]);
    }
  }

  const ListedWeights& mixture_;
  SumLayout layout_;
  engine::Block block_;
  std::vector<std::uint8_t> exact_;  ///< Also for the components that have a far row in this block.
  Aligned<float> framed_;
  Aligned<float> singles_;  ///< One component's squares, or its shares.
  Aligned<float> sums_;
  std::vector<double> units_;
  std::vector<double> terms_;  ///< One component's.
};

class ListedDiagonal : public ListedMixture {
 public:
  ListedDiagonal(const Routines& routines, const GmmModel& model, const ListedOptions& options)
      : packed_(routines, model, options.careful, false), weights_(routines, packed_, options.precision) {}

  std::unique_ptr<AllComponents> all_components(float cut) const override {
    return std::make_unique<AllComponentsBy<ChunkPosteriors<float>>>(weights_.routines, packed_,
                                                                     packed_.model.means.columns, cut);
  }
  std::unique_ptr<ListedRows> listed_rows(std::size_t rows) const override {
    return std::make_unique<DiagonalListedRows>(weights_, rows);
  }

 private:
  PackedMixture<float> packed_;
  ListedWeights weights_;
};

/// Scores whitened rows as a diagonal mixture does. See MixtureLayout for its sums.
class TiedListedRows : public ListedRows {
 public:
  static std::size_t bytes(const Workload& workload) {
    const std::size_t rows = 3 * workload.block_rows + batch + workload.columns + 32;
    return DiagonalListedRows::bytes(workload) + padded_size<double>(rows, workload.columns) * sizeof(double);
  }

  TiedListedRows(const PackedTied<float>& packed, const ListedWeights& weights, std::size_t rows)
      : packed_(packed),
        lists_(weights.lists),
        layout_(Covariance::tied, weights.peaks.size(), weights.model.means.columns, Moments::first),
        pitch_(pitch_for<double>(layout_.columns)),
        diagonal_(weights, rows),
        centred_(padded_size<double>(rows, layout_.columns)),
        piece_(padded_size<double>(batch, layout_.columns)),
        whitened_(rows * layout_.columns),
        residuals_(padded_size<double>(rows, layout_.columns)),
        first_(pitch_),
        pooled_(padded_size<double>(layout_.columns, layout_.columns)) {}

  void begin(const engine::Block& block) override {
    rows_ = block.rows;
    for (std::size_t first = 0; first < rows_; first += batch) {
      const std::size_t count = std::min(batch, rows_ - first);
      packed_.whitener.apply(rows_of(block, first, count), &centred_[first * pitch_], piece_.data());
      std::copy_n(piece_.data(), count * block.columns, &whitened_[first * block.columns]);
    }
    diagonal_.begin({.rows = rows_, .columns = block.columns, .data = whitened_.data()});
    std::fill_n(residuals_.data(), rows_ * pitch_, 0.0);
  }

  void score(std::size_t k, std::span<const std::uint16_t> rows, double* scores) override {
    diagonal_.score(k, rows, scores);
  }

  void add(std::size_t k, std::span<const std::uint32_t> rows, std::span<double> shares,
           engine::ExactSums& total) override {
    std::fill_n(first_.data(), pitch_, 0.0);
    lists_.residuals(centred_.data(), layout_.columns, rows, shares.data(), &packed_.means[k * pitch_],
                     first_.data(), residuals_.data());
    total.add(layout_.count(k), std::accumulate(shares.begin(), shares.end(), 0.0));
    total.add(layout_.first(k, 0), {first_.data(), layout_.columns});
  }

  void end(engine::ExactSums& total) override {
    const std::size_t columns = layout_.columns;
    std::fill_n(pooled_.data(), padded_size<double>(columns, columns), 0.0);
    for (std::size_t row = 0; row < rows_; row += batch) {
      packed_.table.twice.add_products(&residuals_[row * pitch_], &centred_[row * pitch_],
                                       std::min(batch, rows_ - row), columns, pooled_.data());
    }
    for (std::size_t d = 0; d < columns; ++d) total.add(layout_.pooled(d, 0), {&pooled_[d * pitch_], d + 1});
  }

 private:
  static constexpr std::size_t batch = 5 * matrix_tile;  ///< Rows that stay in the first-level cache.

  const PackedTied<float>& packed_;
  const ListRoutines& lists_;
  MixtureLayout layout_;
  std::size_t pitch_;
  std::size_t rows_ = 0;
  DiagonalListedRows diagonal_;
  Aligned<double> centred_;
  Aligned<double> piece_;
  Aligned<double> whitened_;
  Aligned<double> residuals_;
  Aligned<double> first_;
  Aligned<double> pooled_;
};

class ListedTied : public ListedMixture {
 public:
  ListedTied(const Routines& routines, const GmmModel& model, const ListedOptions& options)
      : packed_(routines, model, {}, true), weights_(routines, packed_.packed, options.precision) {}

  std::unique_ptr<AllComponents> all_components(float cut) const override {
    return std::make_unique<AllComponentsBy<TiedPosteriors<float>>>(weights_.routines, packed_,
                                                                    weights_.model.means.columns, cut);
  }
  std::unique_ptr<ListedRows> listed_rows(std::size_t rows) const override {
    return std::make_unique<TiedListedRows>(packed_, weights_, rows);
  }

 private:
  PackedTied<float> packed_;
  ListedWeights weights_;
};

}  // namespace

std::unique_ptr<ListedMixture> make_listed_mixture(const Routines& routines, const GmmModel& model,
                                                   const ListedOptions& options) {
  if (model.covariance == Covariance::full) return make_listed_full(routines, model, options);
  if (model.covariance == Covariance::tied) return std::make_unique<ListedTied>(routines, model, options);
  return std::make_unique<ListedDiagonal>(routines, model, options);
}

ListedBytes listed_bytes(Covariance form, const Workload& workload) {
  if (form == Covariance::full) return listed_full_bytes(workload);
  const std::size_t components = workload.components;
  const std::size_t columns = workload.columns;
  const std::size_t weights = ListedWeights::bytes(components, columns);
  if (form == Covariance::tied) {
    return {PackedTied<float>::bytes(components, columns) + weights,
            AllComponentsBy<TiedPosteriors<float>>::bytes(components, columns),
            TiedListedRows::bytes(workload)};
  }
  return {PackedMixture<float>::bytes(components, columns) + weights,
          AllComponentsBy<ChunkPosteriors<float>>::bytes(components, columns),
          DiagonalListedRows::bytes(workload)};
}

}  // namespace mixtide::algorithms::cpu
