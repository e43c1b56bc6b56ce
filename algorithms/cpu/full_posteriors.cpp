#include "cpu/full_posteriors.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <mixtide/algorithms/covariance.hpp>

namespace mixtide::algorithms::cpu {
namespace {

/// Fills in P and q, with |P z + q|^2 half the squared Mahalanobis distance; q is the last column. Returns
/// whether T resolves that.
template <class T>
bool frame_triangle(const GmmModel& model, std::size_t k, const Frame& frame, const Whitening& whitening,
                    Matrix& triangle) {
  const std::size_t columns = triangle.rows;
  std::vector<double> mean(columns);
  std::vector<double> deviation(columns);
  double terms = 0;  // The squares of the products P z, for a typical row of the component.
  for (std::size_t d = 0; d < columns; ++d) {
    mean[d] = (model.means(k, d) - frame.centre[d]) * frame.scale[d];
    deviation[d] = std::sqrt(variance_of(model, k, d)) * frame.scale[d];
    if (deviation[d] < 1e-12 || deviation[d] > 1e12) return false;
    const double factor = 1 / std::sqrt(2 * whitening.variances[d]);
    double q = 0;
    for (std::size_t e = 0; e <= d; ++e) {
      const double exact = whitening.matrix(d, e) * factor / frame.scale[e];
      terms += exact * exact * (mean[e] * mean[e] + deviation[e] * deviation[e]);
      // What matters this little could be subnormal, which is slow.
      const double p = std::fabs(exact) * deviation[e] < 1e-20 ? 0 : static_cast<T>(exact);
      triangle(d, e) = p;
      q -= p * mean[e];
    }
    triangle(d, columns) = q;
  }
  // Scores then err by about 1e-5 deviations in float32, and by 1e-12 in float64.
  const double most = sizeof(T) == 4 ? 150 : 1e4;
  return terms <= most * most;
}

}  // namespace

void transpose_into(const Matrix& lower, double* transposed) {
  for (std::size_t e = 0; e < lower.rows; ++e, transposed += pitch_for<double>(lower.rows)) {
    for (std::size_t d = e; d < lower.rows; ++d) transposed[d] = lower(d, e);
  }
}

template <class T>
PackedTriangles<T>::PackedTriangles(const Routines& routines, const GmmModel& mixture,
                                    std::span<const std::uint32_t> careful, bool /*with_moments*/)
    : table(matrix_table_for(routines)),
      model(mixture),
      frame(frame_of_mixture(mixture)),
      ones(mixture.means.columns, 1),
      weights(mixture.means.rows * triangle_weights(ones.size())),
      variances(mixture.means.rows, ones.size()),
      transposed(mixture.means.values.size() * pitch_for<double>(ones.size())) {
  const std::size_t columns = ones.size();
  Matrix triangle(columns, columns + 1);
  std::vector<std::uint32_t> tight;
  for (std::uint32_t k = 0; k < model.means.rows; ++k) {
    const Whitening whitening = whitening_of(model, k);
    peaks.push_back(log_peak(model.weights[k], whitening.variances));
    std::ranges::copy(whitening.variances, variances.row(k).begin());
    transpose_into(whitening.matrix, transposed_of(k));
    const bool plain = frame_triangle<T>(model, k, frame, whitening, triangle);
    exact_moments.push_back(!plain || whitening.delicate());
    if (plain) {
      T* next = &weights[component.size() * triangle_weights(columns)];
      for_each_triangle_weight(
          columns, [&](std::size_t d, std::size_t e) { *next++ = static_cast<T>(triangle(d, e)); });
    }
    (plain ? component : tight).push_back(k);
  }
  for (const std::uint32_t k : careful) exact_moments[k] = true;
  offset = typical_peak(peaks);
  plain_slots = component.size();
  for (std::size_t slot = 0; slot < plain_slots; ++slot) {
    weights[(slot + 1) * triangle_weights(columns) - 1] = static_cast<T>(peaks[component[slot]] - offset);
  }
  component.insert(component.end(), tight.begin(), tight.end());
}

template <class T>
std::size_t PackedTriangles<T>::bytes(std::size_t components, std::size_t columns) {
  const std::size_t doubles = columns * (pitch_for<double>(columns) + 1) + 6;
  return components * (triangle_weights(columns) * sizeof(T) + doubles * sizeof(double)) +
         whitening_bytes(columns);
}

template <class T>
std::size_t FullPosteriors<T>::bytes(std::size_t components, std::size_t columns) {
  const std::size_t rows = chunk_rows(components, columns);
  return Posteriors<T>::bytes(components, columns) + Chunk<T>::bytes(rows, columns) +
         (2 * padded_size<double>(rows, columns) + matrix_tile * components) * sizeof(double);
}

template <class T>
FullPosteriors<T>::FullPosteriors(const Routines& routines, const Packed& mixture)
    : Posteriors<T>(routines, mixture.component, mixture.ones.size()),
      mixture_(mixture),
      chunk_(this->capacity_, mixture.ones.size()),
      deviations_(padded_size<double>(this->capacity_, mixture.ones.size())),
      whitened_(padded_size<double>(this->capacity_, mixture.ones.size())),
      zeros_(mixture.ones.size()) {}

template <class T>
void FullPosteriors<T>::score(const engine::Block& rows, std::span<const std::byte> upcoming,
                              bool /*all_exact*/) {
  this->begin(rows, mixture_.offset);
  const ChunkView<T> view = chunk_.view(rows.rows, upcoming);
  mixture_routines<T>(this->table_).load(rows, mixture_.frame, view);
  mixture_.table.template of<T>().score(view, mixture_.weights.data(), mixture_.plain_slots,
                                        this->scores_of(0), this->stride_, this->best_.data());
  for (std::size_t slot = mixture_.plain_slots; slot < mixture_.component.size(); ++slot) {
    score_exactly(rows, {rows.rows}, slot, [&](std::size_t row, double score) {
      const auto value =
          static_cast<T>(std::max<double>(score - mixture_.offset, std::numeric_limits<T>::lowest()));
      this->scores_of(slot)[row] = value;
      this->best_[row] = std::max(this->best_[row], value);
    });
  }

  std::uint32_t far[matrix_tile];
  std::size_t count = 0;
  for (std::uint32_t row = 0; row < rows.rows; ++row) {
    if (this->seems_far(row)) far[count++] = row;
    if (count == matrix_tile) score_far(rows, {far, std::exchange(count, 0)});
  }
  if (count > 0) score_far(rows, {far, count});
}

template <class T>
template <class Take>
void FullPosteriors<T>::score_exactly(const engine::Block& rows, const ChosenRows& chosen, std::size_t slot,
                                      const Take& take) {
  const std::size_t k = mixture_.component[slot];
  const MatrixTable& table = mixture_.table;
  table.twice.deviations(rows, chosen, mixture_.model.means.row(k).data(), mixture_.ones.data(),
                         deviations_.data());
  table.transform(deviations_.data(), chosen.count, rows.columns, mixture_.transposed_of(k),
                  whitened_.data());
  for (std::size_t i = 0; i < chosen.count; ++i) {
    const engine::Block row{
        .rows = 1, .columns = rows.columns, .data = &whitened_[i * pitch_for<double>(rows.columns)]};
    const double square =
        this->table_.exact.mahalanobis(row, zeros_.data(), mixture_.variances.row(k).data());
    take(i, mixture_.peaks[k] - 0.5 * (square < 1e300 ? square : 1e300));  // It may be NaN.
  }
}

template <class T>
void FullPosteriors<T>::score_far(const engine::Block& rows, std::span<const std::uint32_t> far) {
  const std::size_t slots = mixture_.component.size();
  far_scores_.resize(matrix_tile * slots);
  for (std::size_t slot = 0; slot < slots; ++slot) {
    score_exactly(rows, {far.size(), far.data()}, slot,
                  [&](std::size_t i, double score) { far_scores_[i * slots + slot] = score; });
  }
  for (std::size_t i = 0; i < far.size(); ++i) this->set_far(far[i], {&far_scores_[i * slots], slots});
}

template struct PackedTriangles<float>;
template struct PackedTriangles<double>;
template class FullPosteriors<float>;
template class FullPosteriors<double>;

}  // namespace mixtide::algorithms::cpu
