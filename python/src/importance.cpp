#include <mixtide/importance.hpp>

#include "binding.hpp"

namespace mixtide::python {
namespace {

nb::list to_texts(std::span<const std::string> texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(to_text(text));
  return list;
}

nb::dict importance_to_dict(const Importance& found) {
  nb::dict result;
  result["importances_mean"] = to_numpy(found.mean, {found.mean.size()});
  result["importances_std"] = to_numpy(found.deviation, {found.deviation.size()});
  result["importances"] = found.importances;
  result["feature_names"] = to_texts(found.features);
  result["metric"] = found.metric;
  result["baseline"] = found.baseline;
  result["n_permuted"] = found.permuted_by == Unit::row ? found.report.rows : found.report.samples;
  if (found.metric == "auc" || found.metric == "roc_auc") result["auc_error"] = found.auc_error;
  return result;
}

template <class Kind>
nb::dict importance_of_own(const Call& call, const Kind& model, const HeldInput& held,
                           const ImportanceOptions& options) {
  Importance found;
  call.run([&](Session& session, RunOptions& run) {
    found = permutation_importance(session, model, held.input, options, run);
  });
  return importance_to_dict(found);
}

/// For work on the caller's own thread.
class DirectObserver : public Observer {
 public:
  explicit DirectObserver(nb::handle listener) : listener_(listener) {}

  void message(Severity severity, std::string_view text) override {
    if (severity == Severity::detail) return;
    const nb::gil_scoped_acquire held;
    listener_.attr("message")(severity == Severity::warning, to_text(text));
  }

  void progress(const Progress& progress) override {
    const nb::gil_scoped_acquire held;
    listener_.attr("progress")(to_text(progress.label), to_text(progress.unit), progress.done,
                               progress.total);
  }

 private:
  nb::handle listener_;
};

template <class T>
nb::object copy_of_batch(const T* values, const ModelBatch& batch) {
  std::vector<T> copy(values, values + batch.items * std::max<std::size_t>(batch.rows, 1) * batch.columns);
  if (batch.rows == 0) return to_numpy(std::move(copy), {batch.items, batch.columns});
  return to_numpy(std::move(copy), {batch.items, batch.rows, batch.columns});
}

/// `score(values, numbers, labels)` returns the two parts of BatchScores. Before its first call,
/// `meet(label_names, all_items)` is called. The model gets copies, which it may change or keep. It runs on
/// the caller's thread, since frameworks keep their settings by thread.
nb::dict importance_of_callable(const Call& call, const nb::callable& meet, const nb::callable& score,
                                CallableModel model, const HeldInput& held,
                                const ImportanceOptions& options) {
  bool met = false;
  model.score = [&](const ModelBatch& batch) {
    const nb::gil_scoped_acquire acquired;
    if (!std::exchange(met, true)) meet(to_texts(batch.label_names), batch.all_items);
    const auto copy = []<class T>(std::span<const T> all) {
      return to_numpy(std::vector(all.begin(), all.end()), {all.size()});
    };
    const auto values =
        std::visit([&](const auto* first) { return copy_of_batch(first, batch); }, batch.values);
    const nb::object result = score(values, copy(batch.numbers), copy(batch.labels));
    const auto scores = nb::cast<Dense<const double, 1>>(result[0]);
    const auto labels = nb::cast<Dense<const std::int32_t, 1>>(result[1]);
    return BatchScores{{scores.data(), scores.data() + scores.size()},
                       {labels.data(), labels.data() + labels.size()}};
  };
  DirectObserver observer(call.listener);
  Importance found;
  {
    const nb::gil_scoped_release released;
    found = permutation_importance(*call.session, model, held.input, options,
                                   {.observer = &observer, .scratch = call.scratch});
  }
  return importance_to_dict(found);
}

void bind_importance(nb::module_& module) {
  nb::enum_<ImportanceMetric>(module, "Metric")
      .value("neg_log_loss", ImportanceMetric::log_loss)
      .value("accuracy", ImportanceMetric::accuracy)
      .value("roc_auc", ImportanceMetric::auc);
  nb::class_<ImportanceOptions>(module, "Options")
      .def(nb::init())
      .def_rw("repeats", &ImportanceOptions::repeats)
      .def_rw("seed", &ImportanceOptions::seed)
      .def_rw("permute_by", &ImportanceOptions::permute_by)
      .def_rw("metric", &ImportanceOptions::metric)
      .def_rw("feature_names", &ImportanceOptions::feature_names)
      .def_rw("names_file", &ImportanceOptions::names_file)
      .def_rw("groups_file", &ImportanceOptions::groups_file)
      .def("add_group", [](ImportanceOptions& options, std::string name, std::vector<std::size_t> columns,
                           std::vector<std::string> features) {
        options.groups.push_back({std::move(name), std::move(columns), std::move(features)});
      });
  nb::class_<CallableModel>(module, "Form")
      .def(nb::init())
      .def_rw("metric", &CallableModel::metric)
      .def_rw("takes_labels", &CallableModel::takes_labels)
      .def_rw("auc", &CallableModel::auc)
      .def_rw("classes", &CallableModel::classes);
  module.def("of_model", importance_of_own<Model>);
  module.def("of_classifier", importance_of_own<Classifier>);
  module.def("of_callable", importance_of_callable);
}

const Submodule importance_module("importance", bind_importance);

}  // namespace
}  // namespace mixtide::python
