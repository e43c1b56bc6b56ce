#pragma once

#include "levels.hpp"

namespace mixtide::gpu {

constexpr std::size_t bands_for(std::size_t columns) { return divide_up(columns, kernels::band_size); }

/// The Slices of a triangular matrix before this band.
constexpr std::size_t slices_before(std::size_t band) { return band * (band + 1) / 2 * kernels::band_size; }

/// The patches of a triangle of this size.
constexpr std::size_t patches_for(std::size_t size) {
  const std::size_t side = divide_up(size, kernels::patch_size);
  return side * (side + 1) / 2;
}

/// The values that TurnRows writes for so many blocks.
std::size_t turned_values(const algorithms::Workload& workload, std::size_t blocks);

/// An entry of a vector, and of a triangular matrix.
template <class Real>
Real& entry_of(kernels::Slice<Real>* vector, std::size_t d) {
  return vector[d / kernels::band_size].at[d % kernels::band_size];
}
template <class Real>
Real& entry_of(kernels::Slice<Real>* matrix, std::size_t down, std::size_t across) {
  return matrix[slices_before(down / kernels::band_size) + across].at[down % kernels::band_size];
}

/// Where the parameters of a mixture with full covariances lie. They are ordered like MixtureTables.
struct FullTables {
  FullTables(const void* base, const Target& target, std::size_t count);

  template <class Real>
  struct Part {
    kernels::Slice<Real>* means;
    kernels::Slice<Real>* factors;
    Real* constants;
  };

  int* components;  ///< The model's index of each.
  double* centre;   ///< This and the next two: the frame.
  double* scale;
  double* units;
  Part<double> doubles{};  ///< In the data's units.
  Part<float> singles{};   ///< In the frame.
  std::size_t bytes;
};

PackedMixture pack_full_mixture(const Target& target, const GmmModel& model,
                                std::span<const std::uint32_t> careful);

}  // namespace mixtide::gpu
