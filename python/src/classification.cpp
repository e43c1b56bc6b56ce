#include <mixtide/classification.hpp>

#include "class_measures.hpp"
#include "src/classifiers.hpp"

namespace mixtide::python {
namespace {

template <class T, int Dimensions>
void copy_classified(std::span<const T> values, std::uint64_t place,
                     std::optional<Dense<T, Dimensions>>& all) {
  if (!all) return;
  if (place + values.size() > all->size()) throw Error("the data has grown while it was being read");
  std::ranges::copy(values, all->data() + place);
}

/// Fills in the arrays that are given. Returns the measures, or None without labels that the model knows.
nb::object classify_into(const Call& call, const Classifier& model, const HeldInput& held,
                         Precision precision, std::optional<Dense<std::int32_t, 1>> assignments,
                         std::optional<Dense<double, 2>> log_probabilities) {
  const auto sink = [&](const ClassifiedRows& rows) {
    copy_classified<std::int32_t, 1>(rows.assignments, rows.first_row, assignments);
    copy_classified<double, 2>(rows.log_probabilities, rows.first_row * model.names.size(),
                               log_probabilities);
  };
  Classification found;
  call.run([&](Session& session, RunOptions& run) {
    found = classify(session, model, held.input, {precision, sink}, run);
  });
  if ((assignments && assignments->size() != found.report.rows) ||
      (log_probabilities && log_probabilities->shape(0) != found.report.rows))
    throw Error("the data has changed its size while it was being read");
  if (!found.measures) return nb::none();
  const nb::dict measures = to_dict(*found.measures);
  measures["unknown_rows"] = found.unknown_rows;
  return measures;
}

void bind_classification(nb::module_& module) {
  nb::class_<Classifier>(module, "Classifier")
      .def(nb::init())
      .def_prop_rw(
          "names",
          [](const Classifier& model) {
            nb::list names;
            for (const std::string& name : model.names) names.append(to_text(name));
            return names;
          },
          [](Classifier& model, std::vector<std::string> names) { model.names = std::move(names); })
      .def_rw("priors", &Classifier::priors)
      .def_rw("mixtures", &Classifier::mixtures, nb::rv_policy::copy)
      .def_rw("rows", &Classifier::rows)
      .def_rw("provenance", &Classifier::provenance);

  module.def("train", [](const Call& call, const HeldInput& held, const GmmOptions& options) {
    TrainedClassifier trained;
    call.run([&](Session& session, RunOptions& run) {
      trained = train_classifier(session, held.input, options, run);
    });
    return nb::make_tuple(std::move(trained.model), trained.iterations, trained.converged,
                          trained.missed_mass.value_or(0));
  });
  module.def("classify", classify_into, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().noconvert().none(), nb::arg().noconvert().none());
  module.def("load", [](const Call& call, const std::filesystem::path& path) {
    std::optional<Classifier> model;
    call.run([&](Session& session, RunOptions& /*run*/) {
      if (app::holds_classifier(session, path)) model = load_classifier(session, path);
    });
    return model;
  });
  module.def("save", [](const Call& call, const Classifier& model, const std::filesystem::path& path) {
    call.run([&](Session& session, RunOptions& /*run*/) { save_classifier(session, model, path); });
  });
}

const Submodule classification_module("classification", bind_classification);

}  // namespace
}  // namespace mixtide::python
