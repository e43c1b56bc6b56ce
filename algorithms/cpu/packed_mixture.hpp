#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cpu/mixture_screen.hpp"
#include "cpu/posteriors.hpp"

namespace mixtide::algorithms::cpu {

/// A mixture laid out for MixtureRoutines<T>.
///
/// A component is *tight* if T cannot resolve it: it lies too many of its own deviations from the frame's
/// centre, or a deviation is out of range. Its weights are those of a wider component, so its score is only
/// an upper bound, which picks the rows worth scoring in float64. Components are held in *slots*, the tight
/// ones last.
template <class T>
struct PackedMixture {
  /// `careful` components, like tight ones, are marked for moments in float64.
  PackedMixture(const Routines& routines, const GmmModel& mixture, std::span<const std::uint32_t> careful,
                bool with_means);
  static std::size_t bytes(std::size_t components, std::size_t columns);

  std::size_t slots() const { return component.size(); }
  std::size_t plain_groups() const { return round_up(plain_slots, mixture_group) / mixture_group; }
  std::size_t tight_groups() const { return round_up(slots() - plain_slots, mixture_group) / mixture_group; }
  T* group_weights(std::size_t group) const {
    return weights.data() + group * mixture_group * (2 * model.means.columns + 1);
  }

  const GmmModel& model;
  Frame frame;
  std::vector<double> peaks;  ///< By component; see log_peaks().
  double offset = 0;          ///< A typical peak. Scores in T are relative to it.
  std::size_t plain_slots = 0;
  std::vector<std::uint32_t> component;    ///< By slot.
  std::vector<std::uint32_t> exact_slots;  ///< Those with moments in float64, ascending.
  Aligned<T> weights;                      ///< The plain groups, then the tight ones.
  Aligned<T> means;                        ///< [slab][slot][column], in the frame; if sparse.
  std::unique_ptr<PackedScreen> screen;    ///< Of the plain slots, or null.
};

extern template struct PackedMixture<float>;
extern template struct PackedMixture<double>;

}  // namespace mixtide::algorithms::cpu
