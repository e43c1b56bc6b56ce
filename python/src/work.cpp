#include <mixtide/algorithms/mixture_draws.hpp>
#include <mixtide/algorithms/trainer.hpp>
#include <mixtide/io/model_plots.hpp>

#include "binding.hpp"
#include "cli/command.hpp"
#include "src/in_memory.hpp"

namespace mixtide::python {
namespace {

/// Call::run(), for work with a result.
template <class Work>
auto result_of(const Call& call, const HeldInput* rows, const Work& work) {
  std::invoke_result_t<Work, Session&, RunOptions&> result;
  call.run([&](Session& session, RunOptions& run) { result = work(session, run); }, rows);
  return result;
}

template <class From, class To>
void copy_to_place(std::span<const From> values, std::uint64_t place, std::span<To> all) {
  if (place + values.size() > all.size()) throw Error("the data has grown while it was being read");
  std::ranges::transform(values, &all[place], [](From value) { return static_cast<To>(value); });
}

void require_rows(std::uint64_t rows, std::uint64_t expected) {
  if (rows != expected) throw Error("the data has changed its size while it was being read");
}

/// Fills in the arrays that are given, and returns the score and the rows' number or weight.
nb::tuple predict_rows(const Call& call, const Model& model, const HeldInput& held, Precision precision,
                       std::optional<Dense<std::int32_t, 1>> labels, std::optional<Dense<double, 1>> scores) {
  PredictOptions options{.precision = precision};
  if (labels || scores) {
    options.on_rows = [&](const PredictedRows& rows) {
      if (labels) copy_to_place(rows.assignments, rows.first_row, std::span(labels->data(), labels->size()));
      if (scores) copy_to_place(rows.scores, rows.first_row, std::span(scores->data(), scores->size()));
    };
  }
  const Prediction prediction = result_of(call, &held, [&](Session& session, RunOptions& run) {
    return session.predict(model, held.input, options, run);
  });
  const Report& report = prediction.report;
  if (labels) require_rows(report.rows, labels->size());
  if (scores) require_rows(report.rows, scores->size());
  return nb::make_tuple(prediction.score, report.weight.value_or(report.rows));
}

template <class T>
void fill_posteriors(const Call& call, const GmmModel& model, const HeldInput& held, Precision precision,
                     Dense<T, 2> out) {
  const auto sink = [&](std::uint64_t first_row, std::span<const double> values) {
    copy_to_place(values, first_row * model.means.rows, std::span(out.data(), out.size()));
  };
  call.run([&](Session& session, RunOptions& run) {
    require_rows(app::all_posteriors(session, model, held.input, precision, sink, run).rows, out.shape(0));
  });
}

nb::tuple draw_rows(const Call& call, const GmmModel& model, std::size_t rows, std::uint64_t seed) {
  if (rows > limits::rows) throw UsageError("n_samples is beyond the limit of 10^12");
  const std::size_t columns = model.means.columns;
  std::vector<std::int32_t> components;
  std::vector<double> values;
  call.run([&](Session& /*session*/, RunOptions& run) {
    constexpr std::size_t step = 1024;
    algorithms::check_model(model, "the model");
    values.resize(rows * columns);
    components.resize(rows);
    const algorithms::MixtureDraws draws(model, seed);
    for (std::size_t first = 0; first < rows && !run.stop.stop_requested(); first += step) {
      const std::size_t count = std::min(step, rows - first);
      draws.draw(first, {&components[first], count}, {&values[first * columns], count * columns});
    }
  });
  return nb::make_tuple(to_numpy(std::move(values), {rows, columns}),
                        to_numpy(std::move(components), {rows}));
}

/// The command `run`, on the caller's session. Returns what --json prints.
nb::object run_experiment(const Call& call, const std::vector<std::filesystem::path>& words) {
  return to_text(result_of(call, nullptr, [&](Session& session, RunOptions& run) {
    const std::unique_ptr<cli::Command> command = cli::make_run_command();
    cli::Settings settings{.run = run};
    cli::Parser parser;
    command->declare(parser, settings);
    parser.parse({words.begin(), words.end()});
    command->check(settings);
    return command->run(session, settings).json();
  }));
}

}  // namespace

void bind_work(nb::module_& module) {
  module.def("train_kmeans", [](const Call& call, const HeldInput& held, const KMeansOptions& options) {
    return result_of(call, &held, [&](Session& session, RunOptions& run) {
      return session.train_kmeans(held.input, options, run);
    });
  });
  module.def("train_gmm", [](const Call& call, const HeldInput& held, const GmmOptions& options) {
    return result_of(call, &held, [&](Session& session, RunOptions& run) {
      return session.train_gmm(held.input, options, run);
    });
  });
  module.def("predict", predict_rows, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().noconvert().none(), nb::arg().noconvert().none());
  module.def("posteriors", fill_posteriors<float>, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().noconvert());
  module.def("posteriors", fill_posteriors<double>, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().noconvert());
  module.def("statistics",
             [](const Call& call, const Model& model, const HeldInput& held, Precision precision) {
               return result_of(call, &held, [&](Session& session, RunOptions& run) {
                 return app::total_statistics(session, model, held.input, precision, run);
               });
             });
  module.def("variances", [](const Call& call, const HeldInput& held) {
    return result_of(call, &held, [&](Session& session, RunOptions& run) {
      return session.scan(held.input, {.statistics = true}, run).variance;
    });
  });
  module.def("criteria", [](const GmmModel& model, double mean_log_likelihood, double rows) {
    const Criteria criteria = information_criteria(model, mean_log_likelihood, rows);
    return nb::make_tuple(criteria.aic, criteria.bic);
  });
  module.def("draw", draw_rows);
  module.def("load_model", [](const Call& call, const std::filesystem::path& path) {
    return result_of(call, nullptr,
                     [&](Session& session, RunOptions& /*run*/) { return session.load_model(path); });
  });
  module.def("save_model", [](const Call& call, const Model& model, const std::filesystem::path& path) {
    call.run([&](Session& session, RunOptions& /*run*/) { session.save_model(model, path); });
  });
  module.def("plots", [](const std::vector<double>& scores, bool inertias, const std::vector<double>& weights,
                         std::uint64_t rows) { return io::model_plots(scores, inertias, weights, rows); });
  module.def("run_experiment", run_experiment);
}

}  // namespace mixtide::python
