#include <mixtide/selection.hpp>

#include "binding.hpp"
#include "src/selection/grid.hpp"

namespace mixtide::python {
namespace {

/// Without `checkpoints`, the folder is only for the results.
Selection select_into(const Call& call, const HeldInput& held, const SelectOptions& options,
                      const std::filesystem::path& folder, bool checkpoints, bool fresh) {
  Selection found;
  call.run([&](Session& session, RunOptions& run) {
    using When = CheckpointOptions::When;
    run.output = folder;
    run.checkpoint = {checkpoints ? When::periodically : When::never, 5, fresh};
    found = select(session, held.input, options, run);
  });
  return found;
}

void bind_selection(nb::module_& module) {
  nb::enum_<Criterion> criteria(module, "Criterion");
  for (std::size_t i = 0; i < app::criterion_names.size(); ++i)
    criteria.value(app::criterion_names.at(i), static_cast<Criterion>(i));
  nb::class_<SelectOptions>(module, "Options")
      .def(nb::init())
      .def_rw("components", &SelectOptions::components)
      .def_rw("covariances", &SelectOptions::covariances)
      .def_rw("variance_floors", &SelectOptions::variance_floors)
      .def_rw("seeds", &SelectOptions::seeds)
      .def_rw("criterion", &SelectOptions::criterion)
      .def_rw("folds", &SelectOptions::folds)
      .def_rw("bootstrap", &SelectOptions::bootstrap)
      .def_rw("resample_by", &SelectOptions::resample_by)
      .def_rw("prune", &SelectOptions::prune)
      .def_rw("fit", &SelectOptions::fit)
      .def_prop_rw(
          "patience", [](const SelectOptions& options) { return options.fit.patience; },
          [](SelectOptions& options, std::size_t patience) { options.fit.patience = patience; });
  nb::class_<Candidate>(module, "Candidate")
      .def_ro("components", &Candidate::components)
      .def_ro("covariance", &Candidate::covariance)
      .def_ro("variance_floor", &Candidate::variance_floor)
      .def_ro("score", &Candidate::score)
      .def_ro("low", &Candidate::low)
      .def_ro("high", &Candidate::high)
      .def_ro("judged", &Candidate::judged)
      .def_ro("failed_fits", &Candidate::failed_fits)
      .def_ro("pruned", &Candidate::pruned);
  nb::class_<Selection>(module, "Selection")
      .def_ro("criterion", &Selection::criterion)
      .def_ro("candidates", &Selection::candidates)
      .def_ro("best", &Selection::best)
      .def_ro("model", &Selection::model)
      .def_ro("converged", &Selection::converged)
      .def_ro("holdout_score", &Selection::holdout_score)
      .def_ro("fits", &Selection::fits)
      .def_ro("failed_fits", &Selection::failed_fits)
      .def_ro("resumed_fits", &Selection::resumed_fits);
  module.def("select", select_into);
}

const Submodule selection_module("selection", bind_selection);

}  // namespace
}  // namespace mixtide::python
