#include "algorithms/harness.hpp"

#include <vector>

namespace mixtide::testing {
namespace {

struct Warnings : Observer {
  void message(Severity severity, std::string_view line) override {
    if (severity == Severity::warning) text.append(line).append("\n");
  }
  std::string text;
};

Trained run(const Matrix& rows, const algorithms::Recipe& recipe, Rig rig) {
  Warnings warnings;
  rig.ranks.observer = &warnings;
  Trained trained;
  with_workspace(rows, rig, [&](const algorithms::Workspace& work) {
    recipe.check(work.data.catalog());
    const algorithms::ColumnSummary columns = summarise_columns(work);
    auto trainer = recipe.start(0, columns);
    while (trainer->phase() < recipe.phases().size()) {
      trainer->step(work);
      if (!rig.restore_every_step) continue;
      const engine::Bytes saved = engine::to_bytes(*trainer);
      trainer = recipe.start(0, columns);
      engine::from_bytes(saved, *trainer);
    }
    if (work.context.ranks().rank() == rig.ranks.ranks - 1) trained = {trainer->take_fit()};
  });
  trained.warnings = warnings.text;
  return trained;
}

}  // namespace

void with_workspace(const Matrix& rows, const Rig& rig,
                    const std::function<void(const algorithms::Workspace&)>& body) {
  engine::ArrayView view{rows.values.data(), engine::ElementType::float64, rows.rows, rows.columns};
  std::vector<float> floats;
  if (rig.stored_as_float) {
    floats.assign(rows.values.begin(), rows.values.end());
    view.data = floats.data();
    view.type = engine::ElementType::float32;
  }
  const auto source = engine::make_array_source(view);
  on_ranks(rig.ranks, [&](engine::Context& context) {
    engine::Dataset data(context, *source, {.block_rows = rig.block_rows});
    const auto device = algorithms::make_cpu_device(rig.vector_bits);
    const auto kernels = device->bind(context, data, {.precision = rig.precision});
    body({context, data, *kernels});
  });
}

Trained train(const Matrix& rows, const KMeansOptions& options, Rig rig) {
  return run(rows, *algorithms::make_recipe(options), rig);
}

Trained train(const Matrix& rows, const GmmOptions& options, Rig rig) {
  rig.precision = options.precision;
  return run(rows, *algorithms::make_recipe(options), rig);
}

Matrix column_of(std::initializer_list<double> values) {
  Matrix matrix(values.size(), 1);
  matrix.values = values;
  return matrix;
}

Matrix rounded_to_float(Matrix rows) {
  for (double& value : rows.values) value = static_cast<float>(value);
  return rows;
}

}  // namespace mixtide::testing
