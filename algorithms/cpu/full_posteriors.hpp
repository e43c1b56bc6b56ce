#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cpu/matrix_routines.hpp"
#include "cpu/posteriors.hpp"

namespace mixtide::algorithms::cpu {

/// What whitening_of() and the packing of its result hold at their peak.
constexpr std::size_t whitening_bytes(std::size_t columns) { return 5 * columns * columns * sizeof(double); }

/// Lays a lower triangular matrix out for MatrixTable::transform(), in padded rows that hold zeros.
void transpose_into(const Matrix& lower, double* transposed);

/// A mixture with full covariances, laid out for MatrixRoutines<T>.
///
/// A component is *tight* if T cannot resolve it: it lies too many of its own deviations from the frame's
/// centre, its columns are too closely correlated, or a deviation is out of range. It is then scored in
/// float64, from the rows less its mean. Components are held in *slots*, the tight ones last.
template <class T>
struct PackedTriangles {
  PackedTriangles(const Routines& routines, const GmmModel& mixture, std::span<const std::uint32_t> careful,
                  bool with_moments);
  static std::size_t bytes(std::size_t components, std::size_t columns);

  double* transposed_of(std::size_t k) const {
    return &transposed[k * model.means.columns * pitch_for<double>(model.means.columns)];
  }

  const MatrixTable& table;
  const GmmModel& model;
  Frame frame;
  std::vector<double> ones;  ///< One for each column.
  double offset = 0;         ///< A typical peak. Scores in T are relative to it.
  std::size_t plain_slots = 0;
  std::vector<std::uint32_t> component;  ///< By slot.
  Aligned<T> weights;                    ///< Of the plain slots.

  // By component.
  std::vector<double> peaks;
  Matrix variances;                 ///< Of its Whitening.
  Aligned<double> transposed;       ///< The matrix of that.
  std::vector<bool> exact_moments;  ///< Whether it takes them in float64.
};

/// The posteriors of such a mixture.
template <class T>
class FullPosteriors : public Posteriors<T> {
 public:
  using Packed = PackedTriangles<T>;
  static std::size_t bytes(std::size_t components, std::size_t columns);

  FullPosteriors(const Routines& routines, const Packed& mixture);

  /// Scores every slot. Throws as set_far() does.
  void score(const engine::Block& rows, std::span<const std::byte> upcoming, bool all_exact);

 private:
  /// Calls take(i, score) for each of the chosen rows.
  template <class Take>
  void score_exactly(const engine::Block& rows, const ChosenRows& chosen, std::size_t slot, const Take& take);
  void score_far(const engine::Block& rows, std::span<const std::uint32_t> far);

  const Packed& mixture_;
  Chunk<T> chunk_;
  Aligned<double> deviations_;
  Aligned<double> whitened_;
  std::vector<double> zeros_;
  std::vector<double> far_scores_;
};

extern template struct PackedTriangles<float>;
extern template struct PackedTriangles<double>;
extern template class FullPosteriors<float>;
extern template class FullPosteriors<double>;

}  // namespace mixtide::algorithms::cpu
