#pragma once

#include <algorithm>
#include <memory>

#include <mixtide/algorithms/covariance.hpp>

#include "cpu/chunk_posteriors.hpp"
#include "cpu/full_posteriors.hpp"
#include "src/matrices.hpp"

/// A tied mixture is a diagonal one on whitened rows.
namespace mixtide::algorithms::cpu {

/// For a chunk in padded rows.
inline std::size_t buffer_size(std::size_t components, std::size_t columns) {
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

}  // namespace mixtide::algorithms::cpu
