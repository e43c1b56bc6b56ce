#include "cpu/packed_mixture.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace mixtide::algorithms::cpu {
namespace {

/// The most |q| of a plain component, as a root of the sum over columns. Scores and moments then err by about
/// 1e-5 deviations in float32, and by 1e-11 in float64.
constexpr double largest_q = 150;
/// Keeps p z and the squares of deviations within float32's range.
constexpr double smallest_p = 1e-12;
constexpr double largest_p = 1e12;

/// Each with a whole group of padding.
std::size_t weight_count(std::size_t components, std::size_t columns) {
  return (components + 2 * mixture_group) * (2 * columns + 1);
}

template <class T>
std::size_t mean_count(std::size_t components, std::size_t columns) {
  return is_sparse<T> ? components * Chunk<T>::slab_count(columns) * slab_columns<T> : 0;
}

/// One component in the frame: its mean m, and p with (x - mean)^2 / (2 variance) = (p z - p m)^2.
struct Framed {
  explicit Framed(std::size_t columns) : m(columns), p(columns) {}

  void set(const GmmModel& model, const Frame& frame, std::size_t k) {
    for (std::size_t d = 0; d < m.size(); ++d) m[d] = (model.means(k, d) - frame.centre[d]) * frame.scale[d];
    for (std::size_t d = 0; d < p.size(); ++d)
      p[d] = 1 / (std::sqrt(2 * model.covariances(k, d)) * frame.scale[d]);
  }

  bool plain() const {
    double square = 0;
    for (std::size_t d = 0; d < m.size(); ++d) square += (p[d] * m[d]) * (p[d] * m[d]);
    return square <= largest_q * largest_q &&
           std::ranges::all_of(p, [](double value) { return value >= smallest_p && value <= largest_p; });
  }

  /// Lowers p until it is in range, or else to 0, which leaves the column out.
  void widen() {
    for (std::size_t d = 0; d < m.size(); ++d) {
      p[d] = std::min({p[d], largest_p, m[d] == 0 ? largest_p : largest_q / std::fabs(m[d])});
      if (p[d] < smallest_p) p[d] = m[d] = 0;
    }
  }

  std::vector<double> m;
  std::vector<double> p;
};

}  // namespace

template <class T>
PackedMixture<T>::PackedMixture([[maybe_unused]] const Routines& routines, const GmmModel& mixture,
                                std::span<const std::uint32_t> careful, bool with_means)
    : model(mixture),
      frame(frame_of_mixture(mixture)),
      peaks(log_peaks(mixture)),
      offset(typical_peak(peaks)),
      weights(weight_count(mixture.means.rows, mixture.means.columns)),
      means(with_means ? mean_count<T>(mixture.means.rows, mixture.means.columns) : 0) {
  const std::size_t components = model.means.rows;
  const std::size_t columns = model.means.columns;
  Framed framed(columns);
  std::size_t place = 0;  // Counts the padding too.
  const auto next_place = [&](double peak) {
    T* group = group_weights(place / mixture_group);
    const std::size_t member = place++ % mixture_group;
    group[2 * columns * mixture_group + member] = static_cast<T>(peak - offset);
    return group + 2 * member;
  };
  const auto pack = [&](std::uint32_t k) {
    T* pair = next_place(peaks[k]);
    for (std::size_t d = 0; d < columns; ++d, pair += 2 * mixture_group) {
      pair[0] = static_cast<T>(framed.p[d]);
      pair[1] = static_cast<T>(-pair[0] * framed.m[d]);
    }
    constexpr std::size_t width = slab_columns<T>;
    for (std::size_t d = 0; is_sparse<T> && with_means && d < columns; ++d) {
      means[(d / width * components + slots()) * width + d % width] = static_cast<T>(framed.m[d]);
    }
    component.push_back(k);
  };
  const auto pad = [&] {
    while (place % mixture_group != 0) next_place(-std::numeric_limits<double>::infinity());
  };

  std::vector<std::uint32_t> tight;
  for (std::uint32_t k = 0; k < components; ++k) {
    framed.set(model, frame, k);
    if (framed.plain()) {
      pack(k);
    } else {
      tight.push_back(k);
    }
  }
  plain_slots = slots();
  pad();
  for (const std::uint32_t k : tight) {
    framed.set(model, frame, k);
    framed.widen();
    pack(k);
  }
  pad();

  if constexpr (is_sparse<T>) screen = PackedScreen::make(routines, weights.data(), plain_slots, columns);

  std::vector<bool> is_careful(components);
  for (const std::uint32_t k : careful) is_careful[k] = true;
  for (std::uint32_t slot = 0; slot < slots(); ++slot) {
    if (slot >= plain_slots || is_careful[component[slot]]) exact_slots.push_back(slot);
  }
}

template <class T>
std::size_t PackedMixture<T>::bytes(std::size_t components, std::size_t columns) {
  return (weight_count(components, columns) + mean_count<T>(components, columns)) * sizeof(T) +
         32 * components + (is_sparse<T> ? PackedScreen::bytes(components, columns) : 0);
}

template struct PackedMixture<float>;
template struct PackedMixture<double>;

}  // namespace mixtide::algorithms::cpu
