#include "provenance.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include <mixtide/engine/random.hpp>
#include <mixtide/mixtide.hpp>
#include <mixtide/model_forms.hpp>

namespace mixtide::app {
namespace {

constexpr std::array starved_names{"reseed", "keep", "farthest"};

struct StartName {
  std::string operator()(KMeansInit init) const {
    if (init == KMeansInit::plus_plus) return "kmeans++";
    return init == KMeansInit::scalable ? "scalable" : "random";
  }
  std::string operator()(GmmInit init) const {
    if (init == GmmInit::split) return "split";
    return init == GmmInit::kmeans ? "kmeans" : "random";
  }
  std::string operator()(const Matrix& /*centroids*/) const { return "given centroids"; }
  std::string operator()(const GmmModel& /*mixture*/) const { return "given mixture"; }
};

template <class Options>
Provenance shared_provenance(const Options& options) {
  Provenance provenance{{"mixtide_version", std::string(version())},
                        {"init", std::visit(StartName(), options.init)},
                        {"iterations", fmt::to_string(options.iterations)},
                        {"tolerance", fmt::to_string(options.tolerance)},
                        {"starved", starved_names.at(static_cast<std::size_t>(options.starved))},
                        {"restarts", fmt::to_string(options.restarts)},
                        {"seed", fmt::to_string(options.seed)}};
  if (options.patience > 0) provenance["patience"] = fmt::to_string(options.patience);
  if (options.batch_rows > 0) provenance["batch_rows"] = fmt::to_string(options.batch_rows);
  if (!options.relocate) provenance["no_relocate"] = "yes";
  return provenance;
}

std::string update_list(const Update& update) {
  const std::string list =
      fmt::format("{}{}{}", update.means ? ",means" : "", update.variances ? ",variances" : "",
                  update.weights ? ",weights" : "");
  return list.empty() ? "none" : list.substr(1);
}

std::uint64_t hash_values(const std::vector<double>& values, std::uint64_t hash = 0) {
  for (const double value : values) hash = engine::Random(hash).bits(std::bit_cast<std::uint64_t>(value));
  return hash;
}

struct StartHash {
  std::string operator()(const Matrix& centroids) const {
    return fmt::format(" {:016x}", hash_values(centroids.values));
  }
  std::string operator()(const GmmModel& start) const { return " " + hash_of(start); }
  template <class Method>
  std::string operator()(Method /*method*/) const {
    return "";
  }
};

template <class Options>
Provenance shared_identity(const Options& options, const char* command, Provenance provenance) {
  provenance.merge(provenance_of(options));
  provenance.try_emplace("batch_rows", "none");
  provenance.try_emplace("no_relocate", "no");
  provenance.erase("mixtide_version");
  provenance.erase("iterations");
  provenance["init"] += std::visit(StartHash(), options.init);
  Provenance identity{{"command", command}};
  for (const auto& [name, value] : provenance) {
    std::string flag = "--" + name;
    std::ranges::replace(flag, '_', '-');
    identity[flag] = value;
  }
  return identity;
}

}  // namespace

Provenance identity_of(const KMeansOptions& options) {
  return shared_identity(options, "kmeans", {{"metric", forms::name_of(options.metric)}});
}
Provenance identity_of(const GmmOptions& options) {
  return shared_identity(options, "gmm",
                         {{"covariance", forms::name_of(covariance_wanted(options))},
                          {"shortlist", options.shortlist ? "yes" : "no"}});
}

Covariance covariance_wanted(const GmmOptions& options) {
  const auto* start = std::get_if<GmmModel>(&options.init);
  return options.covariance.value_or(start != nullptr ? start->covariance : Covariance::diagonal);
}

Provenance provenance_of(const KMeansOptions& options) {
  Provenance provenance = shared_provenance(options);
  if (options.shift_tolerance) provenance["shift_tolerance"] = fmt::to_string(*options.shift_tolerance);
  return provenance;
}

Provenance provenance_of(const GmmOptions& options) {
  Provenance provenance = shared_provenance(options);
  const auto* method = std::get_if<GmmInit>(&options.init);
  if (method != nullptr ? *method == GmmInit::kmeans : std::holds_alternative<Matrix>(options.init)) {
    provenance["kmeans_iterations"] = fmt::to_string(options.kmeans_iterations);
  }
  provenance["variance_floor"] = options.variance_floor ? fmt::to_string(*options.variance_floor) : "default";
  provenance["regularization"] = fmt::to_string(options.regularization);
  provenance["update"] = update_list(options.update);
  provenance["precision"] = options.precision == Precision::float64 ? "double" : "single";
  if (options.shortlist) provenance["shortlist"] = "yes";
  return provenance;
}

Provenance provenance_of(const speaker::Adaptation& options) {
  return {options.alpha ? Provenance::value_type{"alpha", fmt::to_string(*options.alpha)}
                        : Provenance::value_type{"relevance", fmt::to_string(options.relevance)},
          {"update", update_list(options.update)},
          {"iterations", fmt::to_string(options.iterations)},
          {"min_count", fmt::to_string(options.min_count)},
          {"variance_floor", options.variance_floor ? fmt::to_string(*options.variance_floor) : "default"}};
}

Provenance provenance_of(const speaker::ScoreRule& options) {
  constexpr std::array norms{"none", "z", "t", "s"};
  return {{"method", options.method == speaker::ScoreMethod::linear ? "linear" : "llr"},
          {"per_row", options.per_row ? "yes" : "no"},
          {"norm", norms.at(static_cast<std::size_t>(options.norm))},
          {"reject_below", options.reject_below ? fmt::to_string(*options.reject_below) : "none"}};
}

std::string hash_of(const GmmModel& model) {
  return fmt::format(
      "{:016x}",
      hash_values(model.weights, hash_values(model.means.values, hash_values(model.covariances.values))));
}

Precision training_precision(const GmmModel& model) {
  const auto found = model.provenance.find("precision");
  return found != model.provenance.end() && found->second == "double" ? Precision::float64
                                                                      : Precision::float32;
}

}  // namespace mixtide::app
