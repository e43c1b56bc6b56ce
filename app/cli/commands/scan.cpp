#include "../shared_options.hpp"

namespace mixtide::cli {
namespace {

class ScanCommand : public Command {
 public:
  void declare(Parser& parser, Settings& settings) override {
    parser.flag("stats", "Read the rows too, for each column's mean, variance, min and max",
                options_.statistics);
    declare_input_and_running(parser, settings, RowUse::weighted);
  }

  Figures run(Session& session, Settings& settings) override {
    const Scan scan = session.scan({settings.files}, options_, settings.run);
    if (settings.run.dry_run) return plan_figures(scan.report);
    Figures figures = shape_figures(scan.report);
    if (!scan.column_names.empty()) figures.add("column_names", scan.column_names);
    figures.add("types", scan.stored_types);
    figures.add("shortest_sample", scan.shortest_sample);
    figures.add("longest_sample", scan.longest_sample);
    figures.add("empty_samples", scan.empty_samples);
    if (options_.statistics) {
      figures.add("mean", scan.mean);
      figures.add("variance", scan.variance);
      figures.add("min", scan.minimum);
      figures.add("max", scan.maximum);
    }
    add_costs(figures, scan.report);
    return figures;
  }

 private:
  ScanOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_scan_command() { return std::make_unique<ScanCommand>(); }

}  // namespace mixtide::cli
