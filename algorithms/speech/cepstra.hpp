#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <mixtide/algorithms/extractor.hpp>

namespace mixtide::algorithms::speech {

/// The cepstra and the energy.
inline std::size_t static_columns(const speaker::FrontEnd& front) {
  return front.cepstra + (front.energy ? 1 : 0);
}

/// The tables that turn a frame into cepstra at one sample rate.
struct CepstralPlan {
  CepstralPlan(const speaker::FrontEnd& front, std::size_t sample_rate);
  static std::uint64_t bytes(const speaker::FrontEnd& front, const Framing& framing);

  /// A run of bins. The weights of all filters follow one another.
  struct Filter {
    std::size_t first_bin = 0;
    std::size_t bins = 0;
  };

  std::size_t rate;
  Framing framing;
  double pre_emphasis;
  std::size_t cepstra;
  std::size_t columns;

  /// Half of Hamming's, since splitting the transform of half the length doubles each value.
  std::vector<double> window;
  /// Where each point goes, as the real or imaginary part of a complex one in bit-reversed order.
  std::vector<std::uint32_t> places;
  std::vector<double> cosines, sines;  ///< Of -2 pi k / points.
  std::vector<Filter> filters;
  std::vector<double> weights;
  std::vector<double> transform;  ///< Cepstra x filters.
};

}  // namespace mixtide::algorithms::speech
