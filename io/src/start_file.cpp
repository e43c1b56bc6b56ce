#include <fmt/format.h>

#include <algorithm>

#include <mixtide/io/inputs.hpp>
#include <mixtide/io/model_file.hpp>

#include "array_reader.hpp"
#include "bob_format.hpp"
#include "kaldi/gmm.hpp"
#include "model_datasets.hpp"

namespace mixtide::io {
namespace {

GmmModel bare_mixture(GmmModel mixture) {
  mixture.history.clear();
  std::erase_if(mixture.provenance, [](const auto& one) { return one.first != front_end_attribute; });
  return mixture;
}

/// Nothing if no dataset has the name of a model's part.
std::optional<StartingModel> read_named_parts(const std::filesystem::path& path,
                                              std::optional<Covariance> meant, Metric* metric) {
  const hdf5::Lock lock;
  const hdf5::Handle file = hdf5::open_file(path);
  const auto has = [&](const char* name) { return hdf5::exists(file, name); };
  const Provenance attributes = hdf5::text_attributes(file);
  if (metric != nullptr && has("/centroids")) *metric = stated_metric(attributes);
  if (hdf5::integer_attribute(file, "format_version") && attributes.contains("kind")) {
    Model model = read_own_model(file);
    if (auto* clusters = std::get_if<KMeansModel>(&model)) return std::move(clusters->centroids);
    return bare_mixture(std::move(std::get<GmmModel>(model)));
  }
  if (has("/centroids")) return read_matrix(file, "/centroids");
  if (std::optional<GmmModel> mixture = read_bob_mixture(file)) return bare_mixture(std::move(*mixture));
  const char* variances = has("/variances") && !has("/covariances") ? "/variances" : "/covariances";
  if (has("/means") && (has("/weights") || has(variances)))
    return read_any_mixture(file, variances, stated_covariance(attributes), meant);
  return std::nullopt;
}

Matrix read_centroids(File file, const Format& format) {
  std::vector<std::pair<std::string, Description>> arrays;
  format.scan(file, {"*"}, [&](const std::string& name, const Format::ReadHeader& header) {
    arrays.emplace_back(name, header());
  });
  if (arrays.size() > 1)
    std::erase_if(arrays, [](const auto& one) { return one.first != "/array" && one.first != "/data"; });
  if (arrays.size() != 1 || arrays[0].second.header.stacked) {
    throw Error(
        "it is not a starting model; that is one K x D array, or has the datasets /weights, /means and "
        "/covariances, or /centroids");
  }
  const auto& [name, array] = arrays[0];
  const ArrayHeader& header = array.header;
  require_model_shape(header.length, header.columns);
  Matrix centroids(header.length, header.columns);
  WindowCache windows;
  ArrayReader reader(windows);
  reader.open(std::move(file),
              {.format = &format, .name = name, .header = header, .index = array.annex.index}, 0);
  reader.read({0, header.length}, engine::ElementType::float64,
              std::as_writable_bytes(std::span(centroids.values)));
  return centroids;
}

}  // namespace

StartingModel read_start(const std::filesystem::path& file, std::optional<Covariance> meant, Metric* metric) {
  return naming(file, [&]() -> StartingModel {
    File opened = open_data(file);
    refuse_pickle(opened);
    if (kaldi::is_gmm(opened)) return kaldi::read_gmm(opened);
    const Format& format = identify(opened);
    if (format.name == "hdf5") {
      if (std::optional<StartingModel> model = read_named_parts(file, meant, metric))
        return std::move(*model);
    }
    return read_centroids(std::move(opened), format);
  });
}

}  // namespace mixtide::io
