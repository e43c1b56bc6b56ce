#include "model_datasets.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>

#include <mixtide/limits.hpp>

namespace mixtide::io {
namespace {

constexpr std::uint64_t longest_vector = 1 << 24;

void read_all(hid_t dataset, std::vector<double>& values) {
  if (values.empty()) return;
  hdf5::check(H5Dread(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()));
}

[[noreturn]] void refuse_shape(const hdf5::Shape& shape, const std::string& wanted) {
  throw Error(fmt::format("its shape is ({}), but it must be {}", fmt::join(shape, ", "), wanted));
}

}  // namespace

hdf5::Handle open_dataset(hid_t file, const std::string& name) {
  if (!hdf5::exists(file, name)) throw Error("it is missing");
  return hdf5::Handle(H5Dopen2(file, name.c_str(), H5P_DEFAULT));
}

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

std::vector<double> read_values(hid_t file, const std::string& name, const hdf5::Shape& wanted) {
  return naming("dataset " + name, [&] {
    const hdf5::Handle dataset = open_dataset(file, name);
    const hdf5::Shape shape = hdf5::shape_of(dataset);
    std::array<hdf5::Shape, 2> axes{shape, wanted};
    for (hdf5::Shape& one : axes) std::erase(one, 1);
    if (axes[0] != axes[1]) refuse_shape(shape, fmt::format("({})", fmt::join(wanted, ", ")));
    std::vector<double> values(
        std::accumulate(wanted.begin(), wanted.end(), std::size_t{1}, std::multiplies()));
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

void write_values(hid_t file, const std::string& name, const hdf5::Shape& shape,
                  std::span<const double> values) {
  if (values.size() != std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies())) {
    throw Error(
        fmt::format("the model's {} has {} values, not {}", name, values.size(), fmt::join(shape, " x ")));
  }
  hdf5::write_rows(hdf5::create_dataset(file, name, H5T_IEEE_F64LE, shape), H5T_NATIVE_DOUBLE, 0, shape[0],
                   values.data());
}

engine::Bytes file_image(const std::function<void(hid_t)>& fill) {
  const hdf5::Lock lock;
  const hdf5::Handle access = hdf5::file_access();
  hdf5::check(H5Pset_fapl_core(access, image_spare_bytes / 8, false));
  // HDF5 would first load an existing file of this name, and there can be none.
  const hdf5::Handle file = hdf5::create_file("/dev/null/model", access);
  fill(file);
  hdf5::check(H5Fflush(file, H5F_SCOPE_LOCAL));
  engine::Bytes image(static_cast<std::size_t>(hdf5::check(H5Fget_file_image(file, nullptr, 0))));
  hdf5::check(H5Fget_file_image(file, image.data(), image.size()));
  return image;
}

bool is_pickle(const File& file) {
  const std::string start = file.text(0, 2);  // The opcode PROTO, and a protocol's number.
  return start.size() == 2 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
}

void refuse_pickle(const File& file) {
  if (!is_pickle(file)) return;
  throw Error(
      "it is a Python pickle, as Bob's algorithm_trainer is. If it holds a GMM, save that as HDF5 in the "
      "Python "
      "that has Bob:\n"
      "  import pickle; m = pickle.load(open('algorithm_trainer', 'rb')); getattr(m, 'estimator', "
      "m).save('ubm.h5')");
}

}  // namespace mixtide::io
