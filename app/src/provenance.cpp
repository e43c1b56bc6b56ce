#include "provenance.hpp"

#include <fmt/format.h>

#include <mixtide/mixtide.hpp>

namespace mixtide::app {
namespace {

struct StartName {
  std::string operator()(KMeansInit init) const {
    if (init == KMeansInit::plus_plus) return "kmeans++";
    return init == KMeansInit::scalable ? "scalable" : "random";
  }
  std::string operator()(GmmInit init) const { return init == GmmInit::kmeans ? "kmeans" : "random"; }
  std::string operator()(const Matrix& /*centroids*/) const { return "given centroids"; }
  std::string operator()(const GmmModel& /*mixture*/) const { return "given mixture"; }
};

template <class Options>
Provenance shared_provenance(const Options& options) {
  return {{"mixtide_version", std::string(version())},
          {"init", std::visit(StartName(), options.init)},
          {"iterations", fmt::to_string(options.iterations)},
          {"tolerance", fmt::to_string(options.tolerance)},
          {"starved", options.starved == Starved::reseed ? "reseed" : "keep"},
          {"restarts", fmt::to_string(options.restarts)},
          {"seed", fmt::to_string(options.seed)}};
}

std::string update_list(const Update& update) {
  const std::string list =
      fmt::format("{}{}{}", update.means ? ",means" : "", update.variances ? ",variances" : "",
                  update.weights ? ",weights" : "");
  return list.empty() ? "none" : list.substr(1);
}

}  // namespace

Provenance provenance_of(const KMeansOptions& options) { return shared_provenance(options); }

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
  return provenance;
}

Precision training_precision(const GmmModel& model) {
  const auto found = model.provenance.find("precision");
  return found != model.provenance.end() && found->second == "double" ? Precision::float64
                                                                      : Precision::float32;
}

}  // namespace mixtide::app
