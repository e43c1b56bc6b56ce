#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace mixtide {

/// Dense, row-major, float64.
struct Matrix {
  std::size_t rows = 0;
  std::size_t columns = 0;
  std::vector<double> values;

  Matrix() = default;
  Matrix(std::size_t row_count, std::size_t column_count, double fill = 0)
      : rows(row_count), columns(column_count), values(row_count * column_count, fill) {}

  double& operator()(std::size_t row, std::size_t column) { return values[row * columns + column]; }
  double operator()(std::size_t row, std::size_t column) const { return values[row * columns + column]; }
  std::span<double> row(std::size_t index) { return {values.data() + index * columns, columns}; }
  std::span<const double> row(std::size_t index) const { return {values.data() + index * columns, columns}; }
  bool operator==(const Matrix&) const = default;
};

/// How a model was made: option names and values, stored as attributes of its file.
using Provenance = std::map<std::string, std::string>;

struct KMeansModel {
  Matrix centroids;             ///< K x D.
  std::vector<double> counts;   ///< Training rows nearest to each centroid.
  std::vector<double> history;  ///< Inertia measured in each iteration, before its update.
  Provenance provenance;
  bool operator==(const KMeansModel&) const = default;
};

/// A Gaussian mixture with diagonal covariances.
struct GmmModel {
  std::vector<double> weights;  ///< K.
  Matrix means;                 ///< K x D.
  Matrix covariances;           ///< K x D variances.
  std::vector<double> history;  ///< Mean log-likelihood measured in each iteration, before its update.
  Provenance provenance;
  bool operator==(const GmmModel&) const = default;
};

using Model = std::variant<KMeansModel, GmmModel>;

}  // namespace mixtide
