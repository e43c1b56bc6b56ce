#include "model_datasets.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include <mixtide/limits.hpp>

#include "file.hpp"

namespace mixtide::io {
namespace {

constexpr std::uint64_t longest_vector = 1 << 24;

hdf5::Handle open_dataset(hid_t file, const std::string& name) {
  if (!hdf5::exists(file, name)) throw Error("it is missing");
  return hdf5::Handle(H5Dopen2(file, name.c_str(), H5P_DEFAULT));
}

void read_all(hid_t dataset, std::vector<double>& values) {
  if (values.empty()) return;
  hdf5::check(H5Dread(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()));
}

[[noreturn]] void refuse_shape(const hdf5::Shape& shape, const std::string& wanted) {
  throw Error(fmt::format("its shape is ({}), but it must be {}", fmt::join(shape, ", "), wanted));
}

}  // namespace

void require_model_shape(std::uint64_t components, std::uint64_t columns) {
  if (components > 0 && components <= limits::components && columns > 0 && columns <= limits::columns) return;
  refuse_shape({components, columns},
               fmt::format("1 to {} components by 1 to {} columns", limits::components, limits::columns));
}

Matrix read_matrix(hid_t file, const std::string& name) {
  return naming("dataset " + name, [&] {
    const hdf5::Handle dataset = open_dataset(file, name);
    const hdf5::Shape shape = hdf5::shape_of(dataset);
    if (shape.size() != 2) refuse_shape(shape, "components by columns");
    require_model_shape(shape[0], shape[1]);
    Matrix matrix(shape[0], shape[1]);
    read_all(dataset, matrix.values);
    return matrix;
  });
}

std::vector<double> read_vector(hid_t file, const std::string& name, std::optional<std::size_t> length) {
  return naming("dataset " + name, [&] {
    const hdf5::Handle dataset = open_dataset(file, name);
    const hdf5::Shape shape = hdf5::shape_of(dataset);
    hdf5::Shape axes = shape;
    std::erase(axes, 1);
    const std::uint64_t size = axes.empty() ? 1 : axes[0];
    if (axes.size() > 1 || size > longest_vector || size != length.value_or(size)) {
      refuse_shape(shape,
                   length ? fmt::format("({})", *length) : fmt::format("a list of up to {}", longest_vector));
    }
    std::vector<double> values(size);
    read_all(dataset, values);
    return values;
  });
}

GmmModel read_mixture(hid_t file, const std::string& weights, const std::string& means,
                      const std::string& variances) {
  GmmModel model;
  model.means = read_matrix(file, means);
  model.weights = read_vector(file, weights, model.means.rows);
  model.covariances = read_matrix(file, variances);
  if (model.covariances.rows != model.means.rows || model.covariances.columns != model.means.columns) {
    throw Error(fmt::format("{} is {} x {}, but {} is {} x {}", variances, model.covariances.rows,
                            model.covariances.columns, means, model.means.rows, model.means.columns));
  }
  return model;
}

}  // namespace mixtide::io
