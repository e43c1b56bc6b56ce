#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include <mixtide/limits.hpp>
#include <mixtide/model_forms.hpp>

#include "model_datasets.hpp"
#include "symmetric.hpp"

namespace mixtide::io {
namespace {

template <class Form>
std::optional<Form> stated_form(const Provenance& attributes, const std::string& attribute,
                                std::span<const char* const> names) {
  const auto found = attributes.find(attribute);
  if (found == attributes.end()) return std::nullopt;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (found->second == names[i]) return static_cast<Form>(i);
  }
  throw Error(fmt::format("its {} is '{}', but this mixtide reads only {}", attribute, found->second,
                          fmt::join(names, ", ")));
}

Covariance form_of_shape(const hdf5::Shape& shape, std::size_t components, std::size_t columns) {
  std::vector<std::string> known;
  for (std::size_t i = 0; i < forms::covariance_names.size(); ++i) {
    const auto form = static_cast<Covariance>(i);
    const hdf5::Shape wanted = forms::stored_shape(form, components, columns);
    if (shape == wanted) return form;
    known.push_back(fmt::format("{} for {}", fmt::join(wanted, " x "), forms::name_of(form)));
  }
  if (shape == hdf5::Shape{components, 1}) return Covariance::spherical;
  throw Error(fmt::format("its shape is {}, but beside {} x {} means it must be {}", fmt::join(shape, " x "),
                          components, columns, fmt::join(known, ", or ")));
}

bool is_nearly_symmetric(const Matrix& square) {
  for (std::size_t i = 0; i < square.rows; ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      const double scale = std::sqrt(std::fabs(square.row(i)[i] * square.row(j)[j]));
      if (!(std::fabs(square.row(i)[j] - square.row(j)[i]) <= 1e-5 * scale)) return false;
    }
  }
  return true;
}

/// With as many components as columns, diagonal and tied covariances have one shape.
Covariance form_of_square(Matrix square, std::optional<Covariance> meant) {
  if (meant == Covariance::diagonal || meant == Covariance::tied) return *meant;
  if (square.rows == 1 || !is_nearly_symmetric(square)) return Covariance::diagonal;
  if (std::ranges::min(square.values) <= 0) return Covariance::tied;
  if (!invert_symmetric(square.values, square.rows)) return Covariance::diagonal;
  throw Error(
      fmt::format("its covariances are {0} x {0}, which may be the variances of {0} components or one tied "
                  "matrix. Give the file a root attribute `covariance` of diag or tied, or gmm that "
                  "--covariance.",
                  square.rows));
}

/// A singular matrix passes, as does what rounding makes of one: those are floored where they are used. So do
/// the faults that have messages of their own.
void refuse_indefinite(const GmmModel& model) {
  Matrix square(model.means.columns, model.means.columns);
  const std::size_t size = square.values.size();
  for (std::size_t k = 0; k * size < model.covariances.values.size(); ++k) {
    std::copy_n(&model.covariances.values[k * size], size, square.values.begin());
    bool plausible = is_nearly_symmetric(square);
    for (std::size_t d = 0; d < square.rows; ++d) {
      plausible = plausible && square(d, d) > 0 && std::isfinite(square(d, d));
      square(d, d) *= 1.001;
    }
    if (!plausible || invert_symmetric(square.values, square.rows)) continue;
    throw Error(
        fmt::format("{} is not positive semidefinite: in some direction its variance is negative. Correct "
                    "it, or add to its diagonal.",
                    model.covariance == Covariance::tied
                        ? "the covariance"
                        : fmt::format("the covariance of component {} (counted from 0)", k)));
  }
}

}  // namespace

void require_covariances_size(Covariance form, std::uint64_t components, std::uint64_t columns) {
  constexpr std::uint64_t most_columns = 1'024;  // As in training, and checked here before any is inverted.
  if (forms::has_matrices(form) && columns > most_columns) {
    throw Error(fmt::format("it has {} columns, beyond the limit of {} for {} covariances", columns,
                            most_columns, forms::name_of(form)));
  }
  constexpr std::uint64_t most = std::uint64_t{limits::components} * limits::columns;
  if (form != Covariance::full || components * columns * columns <= most) return;
  throw Error(fmt::format("{0} full covariances of {1} x {1} are beyond the limit of {2} values in all",
                          components, columns, most));
}

std::optional<Covariance> stated_covariance(const Provenance& attributes) {
  return stated_form<Covariance>(attributes, "covariance", forms::covariance_names);
}

Metric stated_metric(const Provenance& attributes) {
  return stated_form<Metric>(attributes, "metric", forms::metric_names).value_or(Metric::euclidean);
}

GmmModel read_any_mixture(hid_t file, const std::string& covariances, std::optional<Covariance> stated,
                          std::optional<Covariance> meant) {
  GmmModel model;
  model.means = read_matrix(file, "/means");
  const std::size_t components = model.means.rows;
  const std::size_t columns = model.means.columns;
  model.weights = read_vector(file, "/weights", components);
  model.covariance = stated ? *stated : naming("dataset " + covariances, [&] {
    return form_of_shape(hdf5::shape_of(open_dataset(file, covariances)), components, columns);
  });
  require_covariances_size(model.covariance, components, columns);
  const hdf5::Shape shape = forms::stored_shape(model.covariance, components, columns);
  model.covariances.values = read_values(file, covariances, shape);
  model.covariances.rows = shape[0];
  model.covariances.columns = model.covariances.values.size() / shape[0];
  if (!stated && model.covariance == Covariance::diagonal && components == columns &&
      covariances != "/variances")
    model.covariance = form_of_square(model.covariances, meant);
  if (forms::has_matrices(model.covariance)) refuse_indefinite(model);
  return model;
}

}  // namespace mixtide::io
