#include <mixtide/io/model_file.hpp>

#include <fmt/format.h>

#include <mixtide/model_forms.hpp>

#include "bob_format.hpp"
#include "format.hpp"
#include "kaldi/gmm.hpp"
#include "model_datasets.hpp"

namespace mixtide::io {
namespace {

Provenance write_parameters(hid_t file, const KMeansModel& model) {
  write_values(file, "centroids", {model.centroids.rows, model.centroids.columns}, model.centroids.values);
  write_values(file, "counts", {model.centroids.rows}, model.counts);
  return {{"kind", "kmeans"}, {"metric", forms::name_of(model.metric)}};
}

Provenance write_parameters(hid_t file, const GmmModel& model) {
  const hdf5::Shape shape{model.means.rows, model.means.columns};
  write_values(file, "weights", {shape[0]}, model.weights);
  write_values(file, "means", shape, model.means.values);
  write_values(file, "covariances", forms::stored_shape(model.covariance, shape[0], shape[1]),
               model.covariances.values);
  return {{"kind", "gmm"}, {"covariance", forms::name_of(model.covariance)}};
}

template <class Kind>
void write_own_model(hid_t file, const Kind& model) {
  Provenance attributes = write_parameters(file, model);
  write_values(file, "history", {model.history.size()}, model.history);
  attributes.insert(model.provenance.begin(), model.provenance.end());
  attributes.erase("format_version");
  hdf5::write_attribute(file, "format_version", model_format_version);
  for (const auto& [name, text] : attributes) hdf5::write_attribute(file, name, text);
}

}  // namespace

void write_model(const Model& model, const OutputFile& output) {
  const auto fill = [&](hid_t file) {
    std::visit([&](const auto& kind) { write_own_model(file, kind); }, model);
  };
  output.write(naming("cannot write " + output.path().string(), [&] { return file_image(fill); }));
}

void write_kaldi_model(const GmmModel& model, bool binary, const OutputFile& output) {
  const kaldi::StoredGmm stored =
      naming("cannot write " + output.path().string(), [&] { return kaldi::StoredGmm(model); });
  output.write_in_pieces([&](const OutputFile::Append& append) { stored.write(binary, append); });
}

engine::Need model_writing_need(std::size_t components, std::size_t columns, Covariance form) {
  return {"model file", 2 * (forms::mixture_bytes(form, components, columns) + image_spare_bytes)};
}

Model read_own_model(hid_t file) {
  Provenance attributes = hdf5::text_attributes(file);
  const std::optional<std::int64_t> version = hdf5::integer_attribute(file, "format_version");
  if (!version || !attributes.contains("kind")) {
    throw Error(
        "it is not a mixtide model, as it lacks the attribute format_version or kind, nor a GMM of Bob's; "
        "`mixtide gmm` and "
        "`mixtide kmeans` write models");
  }
  require_known_version(*version, model_format_version);
  const std::string kind = attributes["kind"];

  Model model;
  if (kind == "kmeans") {
    Matrix centroids = read_matrix(file, "/centroids");
    std::vector<double> counts = read_vector(file, "/counts", centroids.rows);
    model = KMeansModel{std::move(centroids), std::move(counts), {}, {}, stated_metric(attributes)};
  } else if (kind != "gmm") {
    throw Error(fmt::format("its kind is '{}', but a model's is gmm or kmeans", kind));
  } else {
    model = read_any_mixture(file, "/covariances", stated_covariance(attributes));
  }
  for (const char* name : {"kind", "covariance", "metric"}) attributes.erase(name);
  std::visit(
      [&](auto& one) {
        if (hdf5::exists(file, "/history")) one.history = read_vector(file, "/history");
        one.provenance = std::move(attributes);
      },
      model);
  return model;
}

Model read_model(const std::filesystem::path& path) {
  return naming(path, [&]() -> Model {
    if (const File file(path); kaldi::is_gmm(file)) {
      GmmModel mixture = kaldi::read_gmm(file);
      mixture.provenance["source"] = "kaldi";
      return mixture;
    }
    return with_model_file(path, [](hid_t file) -> Model {
      if (std::optional<GmmModel> mixture = read_bob_mixture(file)) return std::move(*mixture);
      if (holds_bob_statistics(file)) throw Error("it holds Bob's statistics, not a model");
      return read_own_model(file);
    });
  });
}

bool may_be_model(const std::filesystem::path& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) return false;
  return naming(path, [&] {
    const File file(path);
    return is_pickle(file) || kaldi::is_gmm(file) || format_of_contents(file) == format_named("hdf5") ||
           format_of_extension(path) == format_named("hdf5");
  });
}

}  // namespace mixtide::io
