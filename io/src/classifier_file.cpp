#include <mixtide/io/classifier_file.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include <mixtide/io/label_codes.hpp>
#include <mixtide/model_forms.hpp>

#include "model_datasets.hpp"
#include "shared_file.hpp"
#include "text_arrays.hpp"

namespace mixtide::io {
namespace {

constexpr int classifier_format_version = 1;

hdf5::Shape for_each_label(std::uint64_t labels, hdf5::Shape shape) {
  shape.insert(shape.begin(), labels);
  return shape;
}

void write_classifier_datasets(hid_t file, const Classifier& model) {
  const std::size_t labels = model.names.size();
  const GmmModel& first = model.mixtures.front();
  const auto stack = [&](const char* name, const hdf5::Shape& shape, const auto& values_of) {
    const hdf5::Handle dataset =
        hdf5::create_dataset(file, name, H5T_IEEE_F64LE, for_each_label(labels, shape));
    for (std::size_t i = 0; i < labels; ++i)
      hdf5::write_rows(dataset, H5T_NATIVE_DOUBLE, i, 1, values_of(model.mixtures[i]));
  };
  stack("weights", {first.means.rows}, [](const GmmModel& one) { return one.weights.data(); });
  stack("means", {first.means.rows, first.means.columns},
        [](const GmmModel& one) { return one.means.values.data(); });
  stack("covariances", forms::stored_shape(first.covariance, first.means.rows, first.means.columns),
        [](const GmmModel& one) { return one.covariances.values.data(); });
  write_values(file, "priors", {labels}, model.priors);
  if (!model.rows.empty()) {
    hdf5::write_rows(hdf5::create_dataset(file, "rows", H5T_STD_I64LE, {labels}), H5T_NATIVE_UINT64, 0,
                     labels, model.rows.data());
  }
  std::size_t longest = 1;
  for (const std::string& name : model.names) longest = std::max(longest, name.size());
  write_texts(file, "names", {labels}, longest, [&](std::uint64_t i) { return model.names[i]; });

  Provenance attributes = model.provenance;
  attributes["kind"] = classifier_kind;
  attributes["covariance"] = forms::name_of(first.covariance);
  attributes.erase("format_version");
  hdf5::write_attribute(file, "format_version", classifier_format_version);
  for (const auto& [name, text] : attributes) hdf5::write_attribute(file, name, text);
}

Classifier read_classifier_datasets(hid_t file) {
  Classifier model{.provenance = hdf5::text_attributes(file)};
  if (model.provenance["kind"] != classifier_kind)
    throw Error("it is not a classifier; `mixtide gmm --per-label` writes those");
  require_known_version(hdf5::integer_attribute(file, "format_version").value_or(0),
                        classifier_format_version);
  const Covariance form = stated_covariance(model.provenance).value_or(Covariance::diagonal);
  for (const char* name : {"kind", "covariance"}) model.provenance.erase(name);

  const hdf5::Shape shape =
      naming("dataset /means", [&] { return hdf5::shape_of(open_dataset(file, "/means")); });
  if (shape.size() != 3 || shape[0] == 0 || shape[0] > LabelCodes::most_names)
    throw Error(fmt::format("/means has the impossible shape ({})", fmt::join(shape, ", ")));
  const std::size_t labels = shape[0];
  const std::size_t components = shape[1];
  const std::size_t columns = shape[2];
  require_model_shape(components, columns);
  require_covariances_size(form, components, columns);
  hsize_t file_bytes = 0;
  hdf5::check(H5Fget_filesize(file, &file_bytes));
  if (labels * forms::mixture_bytes(form, components, columns) / 1024 > file_bytes)
    throw Error(fmt::format("it is too small to hold /means of the shape ({})", fmt::join(shape, ", ")));

  naming("dataset /names", [&] {
    const hdf5::Handle names = open_dataset(file, "/names");
    if (hdf5::shape_of(names) != hdf5::Shape{labels} ||
        !read_hdf5_texts(names, [&](std::string_view name) { model.names.emplace_back(name); }))
      throw Error(fmt::format("it must hold {} strings", labels));
  });
  model.priors = read_vector(file, "/priors", labels);
  if (hdf5::exists(file, "/rows")) {
    for (const double rows : read_vector(file, "/rows", labels))
      model.rows.push_back(rows > 0 && rows < 1e18 ? static_cast<std::uint64_t>(rows) : 0);
  }

  const hdf5::Shape covariances = forms::stored_shape(form, components, columns);
  model.mixtures.assign(labels, {std::vector<double>(components),
                                 Matrix(components, columns),
                                 Matrix(covariances[0], size_of(covariances) / covariances[0]),
                                 {},
                                 model.provenance,
                                 form});
  const auto unstack = [&](const char* name, const hdf5::Shape& item, const auto& values_of) {
    const std::vector<double> all = read_values(file, name, for_each_label(labels, item));
    const std::size_t size = size_of(item);
    for (std::size_t i = 0; i < labels; ++i) std::copy_n(&all[i * size], size, values_of(model.mixtures[i]));
  };
  unstack("/weights", {components}, [](GmmModel& one) { return one.weights.data(); });
  unstack("/means", {components, columns}, [](GmmModel& one) { return one.means.values.data(); });
  unstack("/covariances", covariances, [](GmmModel& one) { return one.covariances.values.data(); });
  return model;
}

}  // namespace

void write_classifier_file(const Classifier& model, const OutputFile& output) {
  output.write(naming("cannot write " + output.path().string(), [&] {
    return file_image([&](hid_t file) { write_classifier_datasets(file, model); });
  }));
}

Classifier read_classifier_file(const std::filesystem::path& path) {
  return naming(path, [&] { return with_model_file(path, read_classifier_datasets); });
}

}  // namespace mixtide::io
