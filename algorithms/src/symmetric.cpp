#include "src/symmetric.hpp"

#include <algorithm>
#include <cmath>

namespace mixtide::algorithms {
namespace {

void add_multiple(double factor, const double* __restrict from, std::size_t count, double* __restrict to) {
  for (std::size_t i = 0; i < count; ++i) to[i] += factor * from[i];
}

/// vectors' * T * vectors, where T has `values` on its diagonal and `beside` next to that.
struct Tridiagonal {
  Matrix vectors;
  std::vector<double> values;
  std::vector<double> beside;
};

/// By Householder's reflections. The squares of the elements must not overflow.
Tridiagonal tridiagonal_of(Matrix a) {
  const std::size_t size = a.rows;
  Tridiagonal result{Matrix(size, size), std::vector<double>(size), std::vector<double>(size)};
  Matrix& vectors = result.vectors;
  for (std::size_t j = 0; j < size; ++j) vectors(j, j) = 1;
  std::vector<double> w;
  for (std::size_t j = 0; j < size; ++j) {
    result.values[j] = a(j, j);
    const std::size_t top = j + 1;
    const std::span<double> v = a.row(j).subspan(top);
    double square = 0;
    for (const double value : v) square += value * value;
    if (square < 1e-200) continue;
    result.beside[j] = -std::copysign(std::sqrt(square), v[0]);
    const double beta = 1 / (square - result.beside[j] * v[0]);
    v[0] -= result.beside[j];

    // With the reflection H = I - beta v v', H a H = a - v w' - w v'.
    w.assign(v.size(), 0);
    for (std::size_t i = 0; i < v.size(); ++i)
      add_multiple(beta * v[i], &a(top + i, top), v.size(), w.data());
    double along = 0;
    for (std::size_t i = 0; i < v.size(); ++i) along += v[i] * w[i];
    add_multiple(-0.5 * beta * along, v.data(), v.size(), w.data());
    for (std::size_t i = 0; i < v.size(); ++i) {
      double* row = &a(top + i, top);
      for (std::size_t e = 0; e < v.size(); ++e) row[e] -= v[i] * w[e] + w[i] * v[e];
    }
    w.assign(size, 0);
    for (std::size_t i = 0; i < v.size(); ++i)
      add_multiple(beta * v[i], &vectors(top + i, 0), size, w.data());
    for (std::size_t i = 0; i < v.size(); ++i) add_multiple(-v[i], w.data(), size, &vectors(top + i, 0));
  }
  return result;
}

/// One implicit QR step with Wilkinson's shift, on the rows from `first` to `last`.
void chase_bulge(Tridiagonal& matrix, std::size_t first, std::size_t last) {
  auto& [vectors, values, beside] = matrix;
  const double half = (values[last - 1] - values[last]) / 2;
  const double corner = beside[last - 1] * beside[last - 1];
  const double shift = values[last] - corner / (half + std::copysign(std::sqrt(half * half + corner), half));
  double x = values[first] - shift;
  double bulge = beside[first];
  for (std::size_t j = first; j < last; ++j) {
    const double length = std::sqrt(x * x + bulge * bulge);
    if (length < 1e-100) return;
    const double c = x / length;
    const double s = bulge / length;
    if (j > first) beside[j - 1] = length;
    const double gap = values[j + 1] - values[j];
    const double moved = s * (s * gap + 2 * c * beside[j]);
    values[j] += moved;
    values[j + 1] -= moved;
    x = beside[j] = c * s * gap + (c * c - s * s) * beside[j];
    bulge = s * beside[j + 1];
    beside[j + 1] *= c;
    double* __restrict upper = &vectors(j, 0);
    double* __restrict lower = &vectors(j + 1, 0);
    for (std::size_t e = 0; e < vectors.columns; ++e) {
      const double old = upper[e];
      upper[e] = c * old + s * lower[e];
      lower[e] = c * lower[e] - s * old;
    }
  }
}

/// Leaves eigenvalues, and eigenvectors in the rows. The diagonal's scale is 1 or more.
void diagonalise(Tridiagonal& matrix) {
  const auto negligible = [&](std::size_t j) {
    const double scale = 1 + std::fabs(matrix.values[j]) + std::fabs(matrix.values[j + 1]);
    if (std::fabs(matrix.beside[j]) <= 1e-16 * scale) matrix.beside[j] = 0;
    return matrix.beside[j] == 0;
  };
  for (std::size_t last = matrix.values.size() - 1; last > 0; --last) {
    for (int step = 0; step < 100 && !negligible(last - 1); ++step) {  // Two or three are usual.
      std::size_t first = last - 1;
      while (first > 0 && !negligible(first - 1)) --first;
      chase_bulge(matrix, first, last);
    }
    matrix.beside[last - 1] = 0;
  }
}

/// The matrix in units of its floors, with no correlation beyond 2.
Matrix in_units(const Matrix& symmetric, const std::vector<double>& units) {
  const std::size_t size = symmetric.rows;
  std::vector<double> spread(size);
  for (std::size_t d = 0; d < size; ++d) spread[d] = std::sqrt(std::max(symmetric(d, d), 0.0)) / units[d] + 1;
  Matrix scaled(size, size);
  for (std::size_t d = 0; d < size; ++d) {
    for (std::size_t e = 0; e < size; ++e) {
      const double most = 2 * spread[d] * spread[e];
      scaled(d, e) = std::clamp(symmetric(d, e) / (units[d] * units[e]), -most, most);
    }
  }
  return scaled;
}

}  // namespace

std::optional<Factors> factorise(Matrix symmetric) {
  const std::size_t size = symmetric.rows;
  std::vector<double> pivots(size);
  for (std::size_t j = 0; j < size; ++j) pivots[j] = symmetric(j, j);
  for (std::size_t j = 0; j < size; ++j) {
    double* row = &symmetric(j, 0);
    if (!(row[j] > 1e-14 * pivots[j] && row[j] > 1e-305)) return std::nullopt;
    pivots[j] = row[j];
    for (std::size_t i = j + 1; i < size; ++i) {
      symmetric(i, j) = row[i] / row[j];
      add_multiple(-symmetric(i, j), row + i, size - i, &symmetric(i, i));
    }
    std::fill(row + j, row + size, 0.0);
    row[j] = 1;
  }
  return Factors{std::move(symmetric), std::move(pivots)};
}

Matrix inverse_of_unit_lower(const Matrix& lower) {
  Matrix inverse(lower.rows, lower.rows);
  for (std::size_t i = 0; i < lower.rows; ++i) {
    inverse(i, i) = 1;
    for (std::size_t j = 0; j < i; ++j) add_multiple(-lower(i, j), &inverse(j, 0), j + 1, &inverse(i, 0));
  }
  return inverse;
}

bool raise_to_floor(Matrix& symmetric, std::vector<double> floors) {
  const std::size_t size = symmetric.rows;
  bool raised = false;
  Matrix excess = symmetric;
  for (std::size_t d = 0; d < size; ++d) {
    floors[d] = std::max(floors[d], 1e-11 * symmetric(d, d));
    excess(d, d) -= floors[d];
    // A constant column, the usual cause, needs no eigenvectors.
    if (excess(d, d) > 0) continue;
    const auto zeros = static_cast<std::size_t>(std::ranges::count(symmetric.row(d), 0.0));
    if (zeros < size - (symmetric(d, d) == 0 ? 0 : 1)) continue;
    raised = raised || excess(d, d) < 0;
    symmetric(d, d) = floors[d];
    excess(d, d) = 1;
  }
  if (factorise(std::move(excess))) return raised;

  std::vector<double> units(size);
  for (std::size_t d = 0; d < size; ++d) units[d] = std::sqrt(floors[d]);
  Matrix scaled = in_units(symmetric, units);
  Tridiagonal eigen = tridiagonal_of(scaled);
  diagonalise(eigen);
  for (std::size_t j = 0; j < size; ++j) {
    const double lack = 1 - eigen.values[j];
    const double* vector = &eigen.vectors(j, 0);
    for (std::size_t d = 0; lack > 0 && d < size; ++d)
      add_multiple(lack * vector[d], vector, d + 1, &scaled(d, 0));
  }
  for (std::size_t d = 0; d < size; ++d) {
    for (std::size_t e = 0; e <= d; ++e)
      symmetric(d, e) = symmetric(e, d) = scaled(d, e) * (units[d] * units[e]);
    symmetric(d, d) = std::max(symmetric(d, d), floors[d]);
  }
  // Only a matrix that was far from any covariance can have grown so much that the floors are lost in it.
  if (!factorise(symmetric)) {
    for (std::size_t i = 0; i < size * size; ++i) symmetric.values[i] *= i % (size + 1) == 0 ? 1 : 0;
  }
  return true;
}

}  // namespace mixtide::algorithms
