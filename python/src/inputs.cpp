#include <cstring>

#include "binding.hpp"
#include "src/row_feed.hpp"

namespace mixtide::python {
namespace {

using AnyRows = nb::ndarray<nb::ro, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

/// `fetch(first, count)` returns those rows as a dense array.
HeldInput fetched_rows(const nb::callable& fetch, std::uint64_t rows, std::size_t columns, bool single,
                       std::uint64_t bytes) {
  const std::size_t row_bytes = columns * (single ? sizeof(float) : sizeof(double));
  const auto read = [function = nb::handle(fetch), row_bytes](std::uint64_t first, std::span<std::byte> out) {
    const nb::gil_scoped_acquire held;
    const auto values = nb::cast<AnyRows>(function(first, out.size() / row_bytes));
    if (values.nbytes() != out.size()) throw Error("the array has changed its shape while it was being read");
    std::memcpy(out.data(), values.data(), out.size());
  };
  auto fetcher =
      std::make_shared<Fetcher>(Fetcher{single ? ValueType::float32 : ValueType::float64, read, bytes});
  return {{Array{fetcher.get(), rows, columns}}, fetch, fetcher};
}

HeldInput dense_rows(AnyRows values) {
  Array array{static_cast<const double*>(values.data()), values.shape(0), values.shape(1)};
  if (values.dtype() == nb::dtype<float>()) {
    array.values = static_cast<const float*>(values.data());
  } else if (values.dtype() != nb::dtype<double>()) {
    throw UsageError("dense rows must be float32 or float64");
  }
  return {{array}, values.cast()};
}

template <class T>
const T* one_for_each_row(HeldInput& held, std::optional<Dense<const T, 1>> values) {
  if (!values) return nullptr;
  if (values->size() != std::get<Array>(held.input.source).rows)
    throw UsageError("there must be one value for each row");
  held.owners = nb::make_tuple(held.owners, values->cast());
  return values->data();
}

void describe_rows(HeldInput& held, const View& view, bool local, std::uint64_t sample_rows,
                   std::optional<Dense<const double, 1>> weights,
                   std::optional<Dense<const std::int32_t, 1>> labels, std::vector<std::string> label_names) {
  auto& array = std::get<Array>(held.input.source);
  array.view = view;
  array.local = local;
  array.sample_rows = sample_rows;
  array.weights = one_for_each_row(held, std::move(weights));
  array.labels = one_for_each_row(held, std::move(labels));
  array.label_names = std::move(label_names);
}

struct HeldFeed {
  HeldFeed(const Call& call, const HeldInput& input) : session(call.session), held(input) {
    call.run([&](Session& open, RunOptions& run) {
      feed = std::make_unique<app::RowFeed>(open, held.input, run);
    });
  }

  const engine::Catalog& catalog() const { return feed->data().catalog(); }

  template <class T>
  nb::object read(engine::Range rows) const {
    std::vector<T> values;
    {
      const Excursion excursion;
      const nb::gil_scoped_release released;
      values.resize(rows.size() * catalog().columns());
      feed->read(rows, std::as_writable_bytes(std::span(values)));
    }
    return to_numpy(std::move(values), {rows.size(), catalog().columns()});
  }

  std::shared_ptr<Session> session;
  HeldInput held;
  std::unique_ptr<app::RowFeed> feed;
};

void bind_feed(nb::module_& module) {
  const auto is_single = [](const HeldFeed& self) {
    return self.catalog().type() == engine::ElementType::float32;
  };
  nb::class_<HeldFeed>(module, "Feed")
      .def(nb::init<const Call&, const HeldInput&>())
      .def_prop_ro("rows", [](const HeldFeed& self) { return self.catalog().rows(); })
      .def_prop_ro("columns", [](const HeldFeed& self) { return self.catalog().columns(); })
      .def_prop_ro("samples", [](const HeldFeed& self) { return self.catalog().samples(); })
      .def_prop_ro("block_rows",
                   [](const HeldFeed& self) { return engine::default_block_rows(self.catalog().columns()); })
      .def_prop_ro("single", is_single)
      .def_prop_ro("column_names",
                   [](const HeldFeed& self) {
                     nb::list names;
                     for (const std::string& name : self.feed->data().column_names())
                       names.append(to_text(name));
                     return names;
                   })
      .def("sample",
           [](const HeldFeed& self, std::uint64_t sample) {
             if (sample >= self.catalog().samples()) throw nb::index_error();
             const engine::Range rows = self.catalog().sample_rows(sample);
             return nb::make_tuple(to_text(self.feed->data().source().key(sample)), rows.first, rows.end);
           })
      .def("read", [is_single](const HeldFeed& self, std::uint64_t first, std::uint64_t end) {
        return is_single(self) ? self.read<float>({first, end}) : self.read<double>({first, end});
      });
}

}  // namespace

void bind_inputs(nb::module_& module) {
  nb::enum_<Unit>(module, "Unit")
      .value("row", Unit::row)
      .value("sample", Unit::sample)
      .value("label", Unit::label);
  nb::enum_<Part>(module, "Part").value("train", Part::train).value("holdout", Part::holdout);
  nb::enum_<OnError>(module, "OnError").value("fail", OnError::fail).value("skip", OnError::skip);
  nb::class_<View>(module, "View")
      .def(nb::init())
      .def_rw("columns", &View::columns)
      .def_rw("holdout", &View::holdout)
      .def_rw("holdout_by", &View::holdout_by)
      .def_rw("stratify", &View::stratify)
      .def_rw("part", &View::part)
      .def_rw("subsample_count", &View::subsample_count)
      .def_rw("subsample_fraction", &View::subsample_fraction)
      .def_rw("subsample_by", &View::subsample_by)
      .def_rw("seed", &View::seed)
      .def_rw("score_holdout", &View::score_holdout);
  nb::class_<Files>(module, "Files")
      .def(nb::init())
      .def_rw("paths", &Files::paths)
      .def_rw("root", &Files::root)
      .def_rw("extension", &Files::extension)
      .def_rw("dataset", &Files::dataset)
      .def_rw("format", &Files::format)
      .def_rw("on_error", &Files::on_error)
      .def_rw("feature_axis", &Files::feature_axis)
      .def_rw("view", &Files::view)
      .def_rw("row_weights", &Files::row_weights)
      .def_rw("labels", &Files::labels);
  nb::class_<HeldInput>(module, "Input")
      .def_static("files", [](const Files& files) { return HeldInput{{files}}; })
      .def_static("dense", dense_rows, nb::arg().noconvert())
      .def_static("fetched", fetched_rows)
      .def("describe", describe_rows, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(),
           nb::arg());
  bind_feed(module);
}

}  // namespace mixtide::python
