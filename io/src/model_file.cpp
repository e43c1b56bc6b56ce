#include <mixtide/io/model_file.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <mixtide/engine/archive.hpp>

#include "format.hpp"
#include "model_datasets.hpp"

namespace mixtide::io {
namespace {

/// Attributes, and the history of as many iterations as anyone runs.
constexpr std::size_t spare_bytes = 1 << 20;

void write_values(hid_t file, const std::string& name, const hdf5::Shape& shape,
                  std::span<const double> values) {
  if (values.size() != shape[0] * (shape.size() > 1 ? shape[1] : 1)) {
    throw Error(
        fmt::format("the model's {} has {} values, not {}", name, values.size(), fmt::join(shape, " x ")));
  }
  hdf5::write_rows(hdf5::create_dataset(file, name, H5T_IEEE_F64LE, shape), H5T_NATIVE_DOUBLE, 0, shape[0],
                   values.data());
}

Provenance write_parameters(hid_t file, const KMeansModel& model) {
  write_values(file, "centroids", {model.centroids.rows, model.centroids.columns}, model.centroids.values);
  write_values(file, "counts", {model.centroids.rows}, model.counts);
  return {{"kind", "kmeans"}};
}

Provenance write_parameters(hid_t file, const GmmModel& model) {
  const hdf5::Shape shape{model.means.rows, model.means.columns};
  write_values(file, "weights", {shape[0]}, model.weights);
  write_values(file, "means", shape, model.means.values);
  write_values(file, "covariances", shape, model.covariances.values);
  return {{"kind", "gmm"}, {"covariance", "diag"}};
}

/// The file is made in memory, because HDF5 cannot close a file cleanly once the disk is full.
template <class Kind>
engine::Bytes file_image(const Kind& model) {
  const hdf5::Lock lock;
  const hdf5::Handle access = hdf5::file_access();
  hdf5::check(H5Pset_fapl_core(access, spare_bytes / 8, false));
  // HDF5 would first load an existing file of this name, and there can be none.
  const hdf5::Handle file = hdf5::create_file("/dev/null/model", access);
  Provenance attributes = write_parameters(file, model);
  write_values(file, "history", {model.history.size()}, model.history);
  attributes.insert(model.provenance.begin(), model.provenance.end());
  attributes.erase("format_version");
  hdf5::write_attribute(file, "format_version", model_format_version);
  for (const auto& [name, text] : attributes) hdf5::write_attribute(file, name, text);

  hdf5::check(H5Fflush(file, H5F_SCOPE_LOCAL));
  engine::Bytes image(static_cast<std::size_t>(hdf5::check(H5Fget_file_image(file, nullptr, 0))));
  hdf5::check(H5Fget_file_image(file, image.data(), image.size()));
  return image;
}

}  // namespace

void write_model(const Model& model, const OutputFile& output) {
  output.write(naming("cannot write " + output.path().string(),
                      [&] { return std::visit([](const auto& kind) { return file_image(kind); }, model); }));
}

engine::Need model_writing_need(std::size_t components, std::size_t columns) {
  return {"model file", 2 * (components * (2 * columns + 1) * sizeof(double) + spare_bytes)};
}

Model read_own_model(hid_t file) {
  Provenance attributes = hdf5::text_attributes(file);
  const std::optional<std::int64_t> version = hdf5::integer_attribute(file, "format_version");
  if (!version || !attributes.contains("kind")) {
    throw Error(
        "it is not a mixtide model: it lacks the attribute format_version or kind; `mixtide gmm` and "
        "`mixtide kmeans` write models");
  }
  require_known_version(*version, model_format_version);
  const std::string kind = attributes["kind"];
  const std::string covariance = attributes["covariance"];
  attributes.erase("kind");
  attributes.erase("covariance");

  Model model;
  if (kind == "kmeans") {
    Matrix centroids = read_matrix(file, "/centroids");
    std::vector<double> counts = read_vector(file, "/counts", centroids.rows);
    model = KMeansModel{std::move(centroids), std::move(counts)};
  } else if (kind != "gmm") {
    throw Error(fmt::format("its kind is '{}', but a model's is gmm or kmeans", kind));
  } else if (covariance != "diag") {
    throw Error(fmt::format("its covariance is '{}', but this mixtide reads only diag", covariance));
  } else {
    model = read_mixture(file, "/weights", "/means", "/covariances");
  }
  std::visit(
      [&](auto& one) {
        if (hdf5::exists(file, "/history")) one.history = read_vector(file, "/history");
        one.provenance = std::move(attributes);
      },
      model);
  return model;
}

Model read_model(const std::filesystem::path& file) {
  return naming(file, [&] {
    identify(File(file), format_named("hdf5"));
    const hdf5::Lock lock;
    return read_own_model(hdf5::open_file(file));
  });
}

}  // namespace mixtide::io
