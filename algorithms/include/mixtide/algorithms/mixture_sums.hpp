#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include <mixtide/algorithms/kernels.hpp>

/// What Kernels::mixture_sums() gives for each form of covariance.
namespace mixtide::algorithms {

/// What EM asks for.
constexpr Moments moments_for(Covariance form) {
  return form == Covariance::full ? Moments::cross
                                  : (form == Covariance::tied ? Moments::first : Moments::second);
}

/// A SumLayout, which for a tied mixture with moments is followed by one lower triangle:
///
///     pooled(d, e) = sum over rows of r[d] (x[e] - c[e]),  r = sum over components of g (x - m),
///
/// with c = frame_of_mixture(model).centre. Less sum first(k, d) (m[e] - c[e]), that is the components' cross
/// moments added up. It costs one outer product a row, and its error grows with the clusters' distance from
/// c, not with the square of that. r and the first moments must come from the same g, in float64.
struct MixtureLayout : SumLayout {
  MixtureLayout(Covariance form, std::size_t count, std::size_t width, Moments wanted)
      : SumLayout{count, width, wanted}, pools(form == Covariance::tied && wanted != Moments::none) {}
  MixtureLayout(const GmmModel& model, Moments wanted)
      : MixtureLayout(model.covariance, model.means.rows, model.means.columns, wanted) {}
  explicit MixtureLayout(const GmmModel& model) : MixtureLayout(model, moments_for(model.covariance)) {}

  /// For e <= d.
  std::size_t pooled(std::size_t d, std::size_t e) const { return SumLayout::size() + d * (d + 1) / 2 + e; }
  std::size_t size() const { return pools ? pooled(columns, 0) : SumLayout::size(); }

  bool pools;
};

/// The kernel of a spherical mixture is that of its diagonal form. The result keeps that form alive.
std::unique_ptr<engine::SumKernel> spherical_kernel(
    const GmmModel& model, const std::function<std::unique_ptr<engine::SumKernel>(const GmmModel&)>& make);

}  // namespace mixtide::algorithms
