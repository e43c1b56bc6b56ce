#pragma once

#include <algorithm>
#include <span>

#include <mixtide/engine/archive.hpp>
#include <mixtide/engine/block.hpp>
#include <mixtide/model.hpp>

namespace mixtide::algorithms {

inline void transfer_matrix(engine::Archive& archive, Matrix& matrix) {
  archive(matrix.rows, matrix.columns, matrix.values);
}

/// Without its history and provenance.
inline void transfer_mixture(engine::Archive& archive, GmmModel& model) {
  archive(model.covariance, model.weights);
  transfer_matrix(archive, model.means);
  transfer_matrix(archive, model.covariances);
}

inline void append_row(Matrix& matrix, std::span<const double> row) {
  matrix.columns = row.size();
  matrix.values.insert(matrix.values.end(), row.begin(), row.end());
  ++matrix.rows;
}

inline void set_row(Matrix& matrix, std::size_t index, std::span<const double> row) {
  std::ranges::copy(row, matrix.row(index).begin());
}

inline bool all_zero(std::span<const double> row) {
  return std::ranges::all_of(row, [](double value) { return value == 0; });
}

inline double squared_length(std::span<const double> row) {
  double square = 0;
  for (const double value : row) square += value * value;
  return square;
}

/// A matrix as the kernels' routines take it.
inline engine::Block as_block(const Matrix& matrix) {
  return {.rows = matrix.rows, .columns = matrix.columns, .data = matrix.values.data()};
}

}  // namespace mixtide::algorithms
