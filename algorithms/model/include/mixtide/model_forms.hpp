#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <mixtide/model.hpp>

/// What files and the command line call the forms of a model, and how large they are.
namespace mixtide::forms {

/// In the order of the enumerations.
inline constexpr std::array covariance_names{"diag", "full", "tied", "spherical"};
inline constexpr std::array metric_names{"euclidean", "cosine"};

inline std::string name_of(Covariance form) { return covariance_names.at(static_cast<std::size_t>(form)); }
inline std::string name_of(Metric metric) { return metric_names.at(static_cast<std::size_t>(metric)); }

/// Whether it lets columns vary together.
constexpr bool has_matrices(Covariance form) { return form == Covariance::full || form == Covariance::tied; }

/// The shape of the covariances in a file, and in scikit-learn.
inline std::vector<std::uint64_t> stored_shape(Covariance form, std::size_t components, std::size_t columns) {
  if (form == Covariance::full) return {components, columns, columns};
  if (form == Covariance::spherical) return {components};
  return {form == Covariance::tied ? columns : components, columns};
}

/// Of the weights, the means and the covariances.
inline std::size_t mixture_bytes(Covariance form, std::size_t components, std::size_t columns) {
  std::size_t covariances = 1;
  for (const std::uint64_t extent : stored_shape(form, components, columns)) covariances *= extent;
  return (components * (columns + 1) + covariances) * sizeof(double);
}

/// Of one column in one component.
inline double variance_of(const GmmModel& model, std::size_t component, std::size_t column) {
  const std::size_t row = model.covariance == Covariance::tied ? column : component;
  if (model.covariance == Covariance::full) column *= model.means.columns + 1;
  return model.covariances.row(row)[model.covariance == Covariance::spherical ? 0 : column];
}

/// The same mixture with K x D variances, and without any covariances between columns.
inline GmmModel diagonal_part(const GmmModel& model) {
  GmmModel diagonal{model.weights, model.means, model.means, model.history, model.provenance};
  for (std::size_t k = 0; k < model.means.rows; ++k) {
    for (std::size_t d = 0; d < model.means.columns; ++d)
      diagonal.covariances.row(k)[d] = variance_of(model, k, d);
  }
  return diagonal;
}

}  // namespace mixtide::forms
