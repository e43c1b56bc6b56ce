#include <mixtide/model_forms.hpp>
#include <mixtide/statistics.hpp>

#include "binding.hpp"

namespace mixtide::python {
namespace {

/// Its values bear the command line's names.
template <class Enum, class Names>
void bind_named(nb::module_& module, const char* name, const Names& names) {
  nb::enum_<Enum> values(module, name);
  for (std::size_t i = 0; i < names.size(); ++i) values.value(names[i], static_cast<Enum>(i));
}

template <class Options>
nb::class_<Options> bind_options(nb::module_& module, const char* name) {
  return nb::class_<Options>(module, name)
      .def(nb::init())
      .def_rw("components", &Options::components)
      .def_rw("init", &Options::init, nb::rv_policy::copy)
      .def_rw("iterations", &Options::iterations)
      .def_rw("tolerance", &Options::tolerance)
      .def_rw("starved", &Options::starved)
      .def_rw("restarts", &Options::restarts)
      .def_rw("seed", &Options::seed)
      .def_rw("relocate", &Options::relocate)
      .def_rw("batch_rows", &Options::batch_rows);
}

template <class Kind>
void bind_trained(nb::module_& module, const char* name) {
  nb::class_<Trained<Kind>>(module, name)
      .def_ro("model", &Trained<Kind>::model)
      .def_ro("score", &Trained<Kind>::score)
      .def_ro("iterations", &Trained<Kind>::iterations)
      .def_ro("converged", &Trained<Kind>::converged)
      .def_prop_ro("missed_mass",
                   [](const Trained<Kind>& trained) {
                     return trained.shortlist ? trained.shortlist->missed_mass.back() : 0.0;
                   })
      .def_prop_ro("rows", [](const Trained<Kind>& trained) { return trained.report.rows; });
}

}  // namespace

void bind_models(nb::module_& module) {
  bind_named<Covariance>(module, "Covariance", forms::covariance_names);
  bind_named<Metric>(module, "Metric", forms::metric_names);
  bind_named<Precision>(module, "Precision", std::array{"single", "double"});
  bind_named<Starved>(module, "Starved", std::array{"reseed", "keep", "farthest"});
  bind_named<KMeansInit>(module, "KMeansInit", std::array{"scalable", "plus_plus", "random"});
  bind_named<GmmInit>(module, "GmmInit", std::array{"kmeans", "random", "split"});

  nb::class_<KMeansModel>(module, "KMeansModel")
      .def(nb::init())
      .def_rw("centroids", &KMeansModel::centroids)
      .def_rw("counts", &KMeansModel::counts)
      .def_rw("history", &KMeansModel::history)
      .def_rw("provenance", &KMeansModel::provenance)
      .def_rw("metric", &KMeansModel::metric);
  nb::class_<GmmModel>(module, "GmmModel")
      .def(nb::init())
      .def_rw("weights", &GmmModel::weights)
      .def_rw("means", &GmmModel::means)
      .def_rw("covariances", &GmmModel::covariances)
      .def_rw("history", &GmmModel::history)
      .def_rw("provenance", &GmmModel::provenance)
      .def_rw("covariance", &GmmModel::covariance);
  nb::class_<Statistics>(module, "Statistics")
      .def_ro("rows", &Statistics::rows)
      .def_ro("log_likelihood", &Statistics::log_likelihood)
      .def_ro("zeroth", &Statistics::zeroth)
      .def_ro("first", &Statistics::first)
      .def_ro("second", &Statistics::second);

  bind_options<KMeansOptions>(module, "KMeansOptions")
      .def_rw("metric", &KMeansOptions::metric)
      .def_rw("shift_tolerance", &KMeansOptions::shift_tolerance);
  bind_options<GmmOptions>(module, "GmmOptions")
      .def_rw("kmeans_iterations", &GmmOptions::kmeans_iterations)
      .def_rw("variance_floor", &GmmOptions::variance_floor)
      .def_rw("regularization", &GmmOptions::regularization)
      .def_rw("shortlist", &GmmOptions::shortlist)
      .def_rw("precision", &GmmOptions::precision)
      .def_rw("covariance", &GmmOptions::covariance);
  bind_trained<KMeansModel>(module, "TrainedKMeans");
  bind_trained<GmmModel>(module, "TrainedGmm");
}

}  // namespace mixtide::python
