#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include <mixtide/model.hpp>

#include "file.hpp"

/// Kaldi's DiagGmm and FullGmm, which hold float32 weights, inverse covariances, and means times those.
namespace mixtide::io::kaldi {

/// Also true for Kaldi's acoustic models, which read_gmm() refuses by name.
bool is_gmm(const File& file);
/// Binary or text. Shapes are checked, and that matrices have an inverse; other values are not.
GmmModel read_gmm(const File& file);

/// A spherical mixture becomes a DiagGmm, and a tied one a FullGmm.
class StoredGmm {
 public:
  /// Throws if float32 cannot hold the model.
  explicit StoredGmm(const GmmModel& model);
  void write(bool binary, const std::function<void(std::string_view)>& append) const;

 private:
  /// These add component k, and return its log-density at the origin.
  double add_diagonal(const GmmModel& model, std::size_t k);
  double add_full(const GmmModel& model, std::size_t k);
  /// Returns false if float32 cannot hold its inverse.
  bool add_triangle(std::span<const double> covariance);

  std::size_t columns_;
  Covariance form_;
  std::vector<float> constants_;
  std::vector<float> weights_;
  std::vector<float> scaled_means_;
  std::vector<float> precisions_;  ///< Diagonals or lower triangles; only one if they are tied.
  /// Of the last triangle, as it was rounded: its inverse, and the logarithm of its determinant.
  std::vector<double> rounded_covariance_;
  double log_determinant_ = 0;
};

}  // namespace mixtide::io::kaldi
