#include <mixtide/io/prediction_file.hpp>

#include <algorithm>
#include <array>

#include "shared_file.hpp"

namespace mixtide::io {
namespace {

void write_offsets(hid_t file, const engine::Catalog& catalog) {
  constexpr std::uint64_t step = 1 << 15;
  const hdf5::Handle offsets = hdf5::create_dataset(file, "offsets", H5T_STD_I64LE, {catalog.samples() + 1});
  for (std::uint64_t first = 0; first <= catalog.samples(); first += step) {
    std::vector<std::uint64_t> starts(std::min(step, catalog.samples() + 1 - first), catalog.rows());
    for (std::uint64_t i = 0; i < starts.size() && first + i < catalog.samples(); ++i)
      starts[i] = catalog.sample_rows(first + i).first;
    hdf5::write_rows(offsets, H5T_NATIVE_UINT64, first, starts.size(), starts.data());
  }
}

}  // namespace

void write_predictions(engine::Context& context, const engine::Source& source, const PredictionSpec& spec,
                       const std::function<void(const PredictionSink&)>& predict) {
  const engine::Catalog& catalog = source.catalog();
  const TextAt key = [&](std::uint64_t sample) { return source.key(sample); };
  const TextAt name = [&](std::uint64_t label) { return spec.names[label]; };
  std::size_t key_bytes = 0;
  std::size_t name_bytes = 0;
  SharedFileSpec file{
      spec.path,
      catalog.rows(),
      {{"assignments", Stored::int32},
       {spec.score == ScoreKind::log_likelihood ? "log_likelihood" : "squared_distance", Stored::float64}},
      [&] {
        key_bytes = longest_text(context, catalog.samples(), key);
        name_bytes = longest_text(context, spec.names.size(), name);
        return catalog.samples() * (key_bytes + 8) + spec.names.size() * name_bytes;
      },
      [&](hid_t root) {
        hdf5::write_attribute(root, "format_version", prediction_format_version);
        hdf5::write_attribute(root, "kind", "predictions");
        write_texts(root, "keys", {catalog.samples()}, key_bytes, key);
        write_offsets(root, catalog);
        if (!spec.names.empty()) write_texts(root, "names", {spec.names.size()}, name_bytes, name);
      }};
  if (spec.posteriors > 0) {
    file.arrays.push_back({"posteriors", Stored::float32, {spec.posteriors}});
    file.arrays.push_back({"posterior_components", Stored::int32, {spec.posteriors}});
  } else if (!spec.names.empty()) {
    file.arrays.push_back({"probabilities", Stored::float64, {spec.names.size()}});
  }
  write_shared_file(context, file, [&](const SharedSink& sink) {
    predict([&](const PredictedRows& rows) {
      const std::array values{
          std::as_bytes(rows.assignments), std::as_bytes(rows.scores),
          spec.names.empty() ? std::as_bytes(rows.posteriors) : std::as_bytes(rows.probabilities),
          std::as_bytes(rows.posterior_components)};
      sink(rows.first_row, rows.assignments.size(), values);
    });
  });
}

}  // namespace mixtide::io
