#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <mixtide/engine/random.hpp>
#include <mixtide/model.hpp>

namespace mixtide::algorithms {

/// Random rows from a mixture. Row i is a function of the model, the seed and i alone, on any CPU.
class MixtureDraws {
 public:
  /// The model has passed check_model(), and outlives this, which is at most as large.
  MixtureDraws(const GmmModel& model, std::uint64_t seed);

  /// Fills in the rows from `first` on, one for each of `components`. Thread-safe.
  void draw(std::uint64_t first, std::span<std::int32_t> components, std::span<double> values) const;

 private:
  const GmmModel& model_;
  engine::Random random_;
  std::vector<double> cumulative_weights_;
  /// In the shape of the covariances: their roots. Those of matrices are upper triangular.
  Matrix roots_;
};

}  // namespace mixtide::algorithms
