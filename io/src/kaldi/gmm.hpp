#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include <mixtide/model.hpp>

#include "file.hpp"

/// Kaldi's DiagGmm, which holds float32 weights, inverse variances, and means times those.
namespace mixtide::io::kaldi {

/// Also true for Kaldi's other mixtures, which read_gmm() refuses by name.
bool is_gmm(const File& file);
/// Binary or text. Shapes are checked; values are not.
GmmModel read_gmm(const File& file);

class StoredGmm {
 public:
  /// Throws if float32 cannot hold the model.
  explicit StoredGmm(const GmmModel& model);
  void write(bool binary, const std::function<void(std::string_view)>& append) const;

 private:
  std::size_t columns_;
  std::vector<float> constants_;
  std::vector<float> weights_;
  std::vector<float> scaled_means_;
  std::vector<float> precisions_;
};

}  // namespace mixtide::io::kaldi
