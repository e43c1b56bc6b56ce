#include "bob_format.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include <mixtide/io/bob_files.hpp>
#include <mixtide/io/names.hpp>
#include <mixtide/limits.hpp>
#include <mixtide/model_forms.hpp>

#include "draft.hpp"
#include "model_datasets.hpp"

namespace mixtide::io {
namespace {

Provenance kept_for_bob(Provenance all) {
  std::erase_if(all, [](const auto& one) { return one.first != front_end_attribute && one.first != "ubm"; });
  return all;
}

void require_bob_version(hid_t file) {
  const std::string version = hdf5::text_attributes(file)["file_version"];
  if (version.empty() || version.starts_with("1.") || version.starts_with("0.")) return;
  throw Error(fmt::format("its file_version is {}, but this mixtide reads Bob's files up to 1.x", version));
}

/// Bob raises variances to their thresholds when it loads them. There is one for all, one for each column, or
/// one for each value.
void apply_bob_thresholds(hid_t file, const std::string& name, std::span<double> variances,
                          std::size_t columns) {
  if (!hdf5::exists(file, name)) return;
  hdf5::Shape shape = hdf5::shape_of(hdf5::Handle(H5Dopen2(file, name.c_str(), H5P_DEFAULT)));
  std::erase(shape, 1);
  if (!shape.empty() && shape != hdf5::Shape{columns}) shape = {variances.size() / columns, columns};
  const std::vector<double> floors = read_values(file, name, shape);
  for (std::size_t i = 0; i < variances.size(); ++i)
    variances[i] = std::max(variances[i], floors[i % floors.size()]);
}

/// It has a group for each component.
GmmModel read_bob_legacy(hid_t file) {
  GmmModel model{.weights = read_vector(file, "/m_weights")};
  const std::size_t components = model.weights.size();
  const std::size_t columns = read_vector(file, "/m_gaussians0/m_mean").size();
  require_model_shape(components, columns);
  model.means = model.covariances = Matrix(components, columns);
  for (std::size_t k = 0; k < components; ++k) {
    const std::string group = fmt::format("/m_gaussians{}/", k);
    std::ranges::copy(read_vector(file, group + "m_mean", columns), model.means.row(k).begin());
    std::ranges::copy(read_vector(file, group + "m_variance", columns), model.covariances.row(k).begin());
    apply_bob_thresholds(file, group + "m_variance_thresholds", model.covariances.row(k), columns);
  }
  return model;
}

std::uint64_t read_bob_count(hid_t file, const std::string& name) {
  const double count = read_values(file, name, {})[0];
  if (count >= 0 && count <= static_cast<double>(limits::rows) && count == std::floor(count))
    return static_cast<std::uint64_t>(count);
  throw Error(fmt::format("{} is {}, but it must be a count of up to {}", name, count, limits::rows));
}

std::vector<double> read_finite_values(hid_t file, const std::string& name, const hdf5::Shape& shape) {
  std::vector<double> values = read_values(file, name, shape);
  if (std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) return values;
  throw Error(name + " holds NaN or infinity; make the file again, from features without them");
}

/// Scalars as h5py stores Python's values.
struct BobWriter {
  hid_t file;

  void scalar(const std::string& name, hid_t type, const void* value) const {
    const hdf5::Handle creation(H5Pcreate(H5P_DATASET_CREATE));
    hdf5::check(H5Pset_obj_track_times(creation, false));
    const hdf5::Handle dataset(
        H5Dcreate2(file, name.c_str(), type, hdf5::make_space({}), H5P_DEFAULT, creation, H5P_DEFAULT));
    hdf5::check(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, value));
  }
  void count(const std::string& name, std::uint64_t value) const { scalar(name, H5T_NATIVE_INT64, &value); }
  void number(const std::string& name, double value) const { scalar(name, H5T_NATIVE_DOUBLE, &value); }
  void text(const std::string& name, const char* value) const {
    scalar(name, hdf5::text_type(H5T_VARIABLE), static_cast<const void*>(&value));
  }
  void flag(const std::string& name, bool value) const {
    const hdf5::Handle type(H5Tenum_create(H5T_NATIVE_INT8));
    for (const bool one : {false, true}) hdf5::check(H5Tenum_insert(type, one ? "TRUE" : "FALSE", &one));
    scalar(name, type, &value);
  }
  void group(const char* name) const {
    const hdf5::Handle creation(H5Pcreate(H5P_GROUP_CREATE));
    hdf5::check(H5Pset_obj_track_times(creation, false));
    hdf5::Handle(H5Gcreate2(file, name, H5P_DEFAULT, creation, H5P_DEFAULT)).close();
  }
};

void write_bob_file(const std::filesystem::path& path, std::string_view class_name,
                    const Provenance& provenance, const std::function<void(const BobWriter&)>& fill) {
  Draft draft(path);
  draft.append(naming("cannot write " + path.string(), [&] {
    return file_image([&](hid_t file) {
      hdf5::write_attribute(file, "file_version", "1.0");
      hdf5::write_attribute(file, "writer_class", fmt::format("<class 'bob.learn.em.{}'>", class_name));
      for (const auto& [name, text] : kept_for_bob(provenance)) hdf5::write_attribute(file, name, text);
      fill({file});
    });
  }));
  draft.commit();
}

/// The floor that the model was trained with, or else Bob's default, but none that would change a variance.
double threshold_for_bob(const GmmModel& model) {
  double floor = std::numeric_limits<double>::epsilon();
  if (const auto found = model.provenance.find("variance_floor"); found != model.provenance.end())
    std::from_chars(found->second.data(), found->second.data() + found->second.size(), floor);
  return std::min(std::ranges::min(model.covariances.values), floor);
}

}  // namespace

std::optional<GmmModel> read_bob_mixture(hid_t file) {
  const bool legacy = hdf5::exists(file, "/m_weights");
  if (!legacy && !hdf5::exists(file, "/gaussians/means")) return std::nullopt;
  require_bob_version(file);
  GmmModel model = legacy ? read_bob_legacy(file)
                          : read_mixture(file, "/weights", "/gaussians/means", "/gaussians/variances");
  apply_bob_thresholds(file, "/gaussians/variance_thresholds", model.covariances.values, model.means.columns);
  model.provenance = read_bob_provenance(file);
  model.provenance.insert({{"source", "bob"}, {"precision", "double"}});
  return model;
}

bool holds_bob_statistics(hid_t file) {
  return hdf5::exists(file, "/sumPx") && hdf5::exists(file, "/n_gaussians");
}

Statistics read_bob_sums(hid_t file) {
  if (!holds_bob_statistics(file))
    throw Error("it holds no GMMStats of Bob's: it lacks /sumPx or /n_gaussians");
  require_bob_version(file);
  const bool legacy = hdf5::exists(file, "/n_inputs");
  const hdf5::Shape shape{read_bob_count(file, "/n_gaussians"),
                          read_bob_count(file, legacy ? "/n_inputs" : "/n_features")};
  require_model_shape(shape[0], shape[1]);
  Statistics sums;
  sums.rows = read_bob_count(file, "/T");
  sums.log_likelihood = read_finite_values(file, legacy ? "/log_liklihood" : "/log_likelihood", {})[0];
  sums.zeroth = read_finite_values(file, "/n", {shape[0]});
  if (std::ranges::min(sums.zeroth) < 0) throw Error("/n holds a negative count; make the file again");
  sums.first.rows = sums.second.rows = shape[0];
  sums.first.columns = sums.second.columns = shape[1];
  sums.first.values = read_finite_values(file, "/sumPx", shape);
  sums.second.values = read_finite_values(file, "/sumPxx", shape);
  return sums;
}

Provenance read_bob_provenance(hid_t file) { return kept_for_bob(hdf5::text_attributes(file)); }

bool is_bob_statistics(const std::filesystem::path& file) try {
  return with_model_file(file, holds_bob_statistics);
} catch (const Error&) {
  return false;
}

Statistics read_bob_statistics(const std::filesystem::path& file) {
  return naming(file, [&] { return with_model_file(file, read_bob_sums); });
}

void write_bob_model(const GmmModel& model, BobTrainer trainer, const std::filesystem::path& file) {
  if (model.covariance == Covariance::spherical)
    return write_bob_model(forms::diagonal_part(model), trainer, file);
  if (model.covariance != Covariance::diagonal) {
    throw Error(fmt::format(
        "cannot write {}: Bob's mixtures are diagonal, and this one is {}. Convert it --to kaldi, or train a "
        "diagonal one from it with `mixtide gmm --init MODEL --covariance diag`.",
        file.string(), forms::name_of(model.covariance)));
  }
  const bool adapted = trainer == BobTrainer::map;
  const hdf5::Shape shape{model.means.rows, model.means.columns};
  write_bob_file(file, "GMMMachine", model.provenance, [&](const BobWriter& out) {
    out.count("n_gaussians", shape[0]);
    // These matter only if Bob trains further. They are the defaults of its pipeline.
    out.text("trainer", adapted ? "map" : "ml");
    out.count("max_fitting_steps", adapted ? 1 : 25);
    out.number("convergence_threshold", 5e-4);
    out.flag("update_means", true);
    out.flag("update_variances", !adapted);
    out.flag("update_weights", !adapted);
    write_values(out.file, "weights", {shape[0]}, model.weights);
    out.group("gaussians");
    write_values(out.file, "gaussians/means", shape, model.means.values);
    write_values(out.file, "gaussians/variances", shape, model.covariances.values);
    out.number("gaussians/variance_thresholds", threshold_for_bob(model));
  });
}

void write_bob_statistics(const Statistics& statistics, const Provenance& provenance,
                          const std::filesystem::path& file) {
  const hdf5::Shape shape{statistics.first.rows, statistics.first.columns};
  write_bob_file(file, "GMMStats", provenance, [&](const BobWriter& out) {
    out.count("n_gaussians", shape[0]);
    out.count("n_features", shape[1]);
    out.count("T", statistics.rows);
    out.number("log_likelihood", statistics.log_likelihood);
    write_values(out.file, "n", {shape[0]}, statistics.zeroth);
    write_values(out.file, "sumPx", shape, statistics.first.values);
    write_values(out.file, "sumPxx", shape, statistics.second.values);
  });
}

std::string bob_reference_name(std::string_view speaker) {
  return safe_name(fmt::format("template_{}.h5", speaker));
}

}  // namespace mixtide::io
