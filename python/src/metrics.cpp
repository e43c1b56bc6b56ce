#include <mixtide/metrics.hpp>

#include "class_measures.hpp"

namespace mixtide::python {
namespace {

using BatchLabels = Dense<const std::int32_t, 1>;
using BatchScores = Dense<const double, 2>;

StreamingMetrics::Batch batch_of(const BatchLabels& labels, const BatchScores& scores) {
  return {{labels.data(), labels.size()}, {scores.data(), scores.size()}};
}

/// `replay()` returns an iterator over pairs of dense arrays.
nb::dict compute_exactly(const StreamingMetrics& metrics, const nb::callable& replay, std::uint64_t memory) {
  const auto again = [&](const std::function<void(const StreamingMetrics::Batch&)>& visit) {
    const nb::gil_scoped_acquire held;
    for (const nb::handle pair : replay()) {
      const auto labels = nb::cast<BatchLabels>(pair[0]);
      const auto scores = nb::cast<BatchScores>(pair[1]);
      const nb::gil_scoped_release released;
      visit(batch_of(labels, scores));
    }
  };
  ClassMeasures measures;
  {
    const nb::gil_scoped_release released;
    measures = metrics.compute(again, memory);
  }
  return to_dict(measures);
}

/// The Python class keeps threads apart.
void bind_metrics(nb::module_& module) {
  nb::class_<StreamingMetrics>(module, "Metrics")
      .def(nb::init<double>())
      .def("update",
           [](StreamingMetrics& self, const BatchLabels& labels, const BatchScores& scores) {
             const nb::gil_scoped_release released;
             self.update(batch_of(labels, scores));
           })
      .def("merge", &StreamingMetrics::merge, nb::call_guard<nb::gil_scoped_release>())
      .def("compute", [](const StreamingMetrics& self) { return to_dict(self.compute()); })
      .def("compute_exactly", compute_exactly)
      .def("to_bytes",
           [](const StreamingMetrics& self) {
             const std::vector<std::byte> bytes = self.to_bytes();
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def_static("from_bytes", [](const nb::bytes& bytes) {
        return StreamingMetrics::from_bytes({static_cast<const std::byte*>(bytes.data()), bytes.size()});
      });
}

const Submodule metrics_module("metrics", bind_metrics);

}  // namespace
}  // namespace mixtide::python
