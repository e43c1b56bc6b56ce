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

enum class Metric {
  euclidean,
  cosine  ///< Rows and centroids have unit length, so a squared distance is 2 - 2 cos.
};

struct KMeansModel {
  Matrix centroids;             ///< K x D.
  std::vector<double> counts;   ///< Training rows, or their weight, nearest to each centroid.
  std::vector<double> history;  ///< Inertia measured in each iteration, before its update.
  Provenance provenance;
  Metric metric = Metric::euclidean;
  bool operator==(const KMeansModel&) const = default;
};

/// The form of a mixture's covariances, and the shape of GmmModel::covariances.
enum class Covariance {
  diagonal,  ///< K x D variances.
  full,      ///< K x D^2: each row is a symmetric matrix.
  tied,      ///< D x D: one matrix for all components.
  spherical  ///< K x 1: one variance for all columns.
};

/// A Gaussian mixture.
struct GmmModel {
  std::vector<double> weights;  ///< K.
  Matrix means;                 ///< K x D.
  Matrix covariances;           ///< See Covariance.
  std::vector<double> history;  ///< Mean log-likelihood measured in each iteration, before its update.
  Provenance provenance;
  Covariance covariance = Covariance::diagonal;
  bool operator==(const GmmModel&) const = default;
};

using Model = std::variant<KMeansModel, GmmModel>;

}  // namespace mixtide
