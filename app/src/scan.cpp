#include <algorithm>

#include <mixtide/algorithms/columns.hpp>

#include "call.hpp"

namespace mixtide {
namespace {

void measure_samples(const engine::Catalog& catalog, Scan& scan) {
  scan.shortest_sample = catalog.rows();
  for (std::size_t entry = 0; entry < catalog.entries(); ++entry) {
    const std::uint64_t samples = catalog.entry_samples(entry).size();
    if (samples == 0) continue;
    const std::uint64_t length = catalog.sample_length(entry);
    scan.shortest_sample = std::min(scan.shortest_sample, length);
    scan.longest_sample = std::max(scan.longest_sample, length);
    if (length == 0) scan.empty_samples += samples;
  }
}

}  // namespace

Scan Session::scan(const Input& input, const ScanOptions& options, const RunOptions& run) {
  if (!run.output.empty()) throw UsageError("a scan writes no output file");
  Scan scan;
  app::Call call({*resources_}, input, run,
                 [&](const app::Data& data, std::size_t block_rows) {
                   scan.stored_types = data.stored_types();
                   scan.column_names = data.column_names();
                   measure_samples(data.catalog(), scan);
                   app::Demand demand;
                   if (options.statistics)
                     demand.workload = algorithms::Workload{data.catalog().columns(), block_rows};
                   return demand;
                 },
                 app::ModelFile::keep,
                 {.accepts_audio = true, .reads_rows = options.statistics, .takes_weights = true});
  if (options.statistics) {
    call.then("columns", [&](engine::Context& context) {
      algorithms::ColumnSummary columns = summarise_columns(call.workspace(context));
      scan.mean = std::move(columns.mean);
      scan.variance = std::move(columns.variance);
      scan.minimum = std::move(columns.minimum);
      scan.maximum = std::move(columns.maximum);
    });
  }
  scan.report = call.run();
  return scan;
}

}  // namespace mixtide
